import { writeFile } from 'node:fs/promises';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { messageOf } from '../../base/errors';
import { parseJson } from '../../base/json';
import { type TrainingEnvironment, trainingEnvironment } from '../../sagemaker/training/environment';
import type { Environment } from '../environments/environment';
import { JobFailure } from '../failure';
import type { JobContext } from './job';

const HOST = 'algo-1';
const CHANNEL = { TrainingInputMode: 'File', S3DistributionType: 'FullyReplicated', RecordWrapperType: 'None' };

/** Writes the files of SageMaker's `input/config`, and gives the variables and arguments that follow from them. */
export async function stageTraining(
  job: JobContext,
  environment: Environment,
  gpus: number,
): Promise<TrainingEnvironment> {
  const { settings, fixtures } = job.task;
  const files = {
    hyperparameters: settings.hyperparameters,
    resourceConfig: { current_host: HOST, hosts: [HOST], network_interface_name: 'eth0' },
    inputDataConfig: Object.fromEntries(fixtures.map(({ name }) => [name, CHANNEL])),
  };
  const folder = join(job.folders.ml, 'input', 'config');
  for (const [name, content] of Object.entries(files)) {
    await writeFile(join(folder, `${name.toLowerCase()}.json`), JSON.stringify(content));
  }
  const profilerFile = join(folder, 'profilerconfig.json');
  await writeFile(profilerFile, settings.profiler ?? '{"DisableProfiler":true}');

  const baseDir = environment.inside(job.folders.ml);
  const machine = { baseDir, numCpus: availableParallelism(), numGpus: gpus, numNeurons: 0, env: settings.env };
  try {
    const { env, args } = trainingEnvironment(parseJson(JSON.stringify(files)), machine);
    const paths = { SAGEMAKER_BASE_DIR: baseDir, SMPROFILER_CONFIG_PATH: environment.inside(profilerFile) };
    return { env: { ...env, ...paths }, args };
  } catch (error) {
    throw new JobFailure('setup', messageOf(error));
  }
}
