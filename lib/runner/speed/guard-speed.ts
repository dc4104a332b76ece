import { cpus, machine } from 'node:os';
import { count } from '../../base/text';
import { judgeSpeed } from '../../run/speed/judge';
import { JobFailure } from '../failure';
import { type JobContext, type Observed, warn } from '../job/job';
import { readFigures } from './read-figures';

/** Records the benchmarks of a test that has otherwise passed, and fails it if its speed gate finds them too slow. */
export async function guardSpeed(job: JobContext, observed: Observed): Promise<void> {
  const { task, folders, log } = job;
  const benchmarks = await readFigures(folders.benchmarks, (name) => log.secrets.redact(name)).catch((error) => {
    if (task.gate || !(error instanceof JobFailure)) throw error;
    warn(job, observed, 'benchmarks-unread', error.message);
    return [];
  });
  if (benchmarks.length > 0) {
    // Node knows no model for some Arm processors.
    observed.speed = { hardware: observed.gpu?.model ?? (cpus()[0]?.model.trim() || machine()), benchmarks };
    log.line(`Recorded ${count(benchmarks.length, 'benchmark')} on ${observed.speed.hardware}`);
  }
  if (!task.gate) return;
  const { speed, warnings, failure } = judgeSpeed(observed.speed, task.gate);
  observed.speed = speed;
  for (const { code, message } of warnings) warn(job, observed, code, message);
  if (failure) throw new JobFailure(failure.code, failure.message);
}
