import { writeFile } from 'node:fs/promises';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { messageOf } from '../../base/errors';
import { parseJson } from '../../base/json';
import { variableName } from '../../base/text';
import { type TrainingEnvironment, trainingEnvironment } from '../../sagemaker/training/environment';
import { cudaArchVariables } from '../../wheels/gpus';
import { currentBuild, JobFailure } from '../context';
import type { Environment, Variables } from '../environments/environment';
import { readSecret } from '../secrets';
import type { JobContext } from './job';

/** 1980-01-01, the earliest time that a zip archive can hold. */
const ZIP_EPOCH = 315_532_800;

/** Keeps pip from asking questions and from giving advice that does not apply. */
export const PIP_VARIABLES = { PIP_DISABLE_PIP_VERSION_CHECK: '1', PIP_NO_INPUT: '1', PIP_ROOT_USER_ACTION: 'ignore' };

/** The variables that tell a job where things are and what it is part of. */
export function jobVariables(job: JobContext, environment: Environment): Variables {
  const { task, folders } = job;
  const inside = (path: string): string => environment.inside(path);
  const ofSources = Object.entries(task.sources).flatMap(([source, { commit }]): [string, string][] => {
    const [name, folder] = [variableName(source), inside(folders.source(source))];
    return [
      [`${name}_DIR`, folder],
      [`${name}_COMMIT`, commit],
      [`CODEBUILD_SRC_DIR_${name}`, folder],
      [`${name}_CODEBUILD_SRC_DIR`, folder],
    ];
  });
  return new Map([
    ...ofSources,
    ...Object.entries(task.matrix).map(([key, value]) => [`MATRIX_${variableName(key)}`, value] as const),
    ...Object.entries({
      OUTPUT_DIR: inside(folders.output),
      WHEELS_DIR: inside(folders.wheels),
      FIXTURES_DIR: inside(folders.fixtures),
      JUNIT_DIR: inside(folders.junit),
      BENCHMARK_DIR: inside(folders.benchmarks),
      RESULT_FILE: inside(folders.resultFile),
      CODEBUILD_SRC_DIR: inside(folders.checkout),
      ...runVariables(job),
      CI: 'true',
      PYTHONUNBUFFERED: '1',
      ...PIP_VARIABLES,
      ...(task.settings.cudaArchs?.length ? cudaArchVariables(task.settings.cudaArchs) : {}),
    }),
  ]);
}

/** Variables that mean nothing in a local run are set to empty text, so that a script under `set -u` still runs. */
function runVariables({ task, run, env }: JobContext): Record<string, string> {
  const source = task.source === undefined ? undefined : task.sources[task.source];
  const build = task.machine.backend === 'codebuild' ? currentBuild(env) : undefined;
  const dateTime = run.startedAt.slice(0, 19).replace(/[-:]/g, '').replace('T', '_');
  return {
    SOURCE_DATE_EPOCH: String(Math.max(source?.commitTime ?? 0, ZIP_EPOCH)),
    CURRENT_DATETIME: dateTime,
    CURRENT_COMMIT_PATH: source ? `${dateTime}/${source.commit}` : dateTime,
    CODEBUILD_ACCOUNT_ID: run.accountId ?? '',
    CODEBUILD_PROJECT: build?.id.split(':')[0] ?? '',
    CODEBUILD_BUILD_URL: build?.url ?? '',
  };
}

export async function secretVariables(job: JobContext): Promise<Variables> {
  const values = new Map<string, string>();
  for (const [variable, name] of Object.entries(job.task.secrets)) {
    values.set(variable, await readSecret(job, name, variable));
  }
  return values;
}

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
