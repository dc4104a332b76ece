import { cpus, machine } from 'node:os';
import { count, firstOf } from '../../base/text';
import { judgeSpeed } from '../../run/speed/judge';
import { JobFailure } from '../failure';
import { type JobContext, type Observed, warn } from '../job/job';
import { type Reading, readFigures } from './read-figures';

/** Records the benchmarks of a test that has otherwise passed, and fails it if its speed gate finds them too slow. */
export async function guardSpeed(job: JobContext, observed: Observed): Promise<void> {
  const { task, plan, folders, log } = job;
  const reading = readFigures(folders.benchmarks, (name) => log.secrets.redact(name));
  const { figures: benchmarks, untimed } = await reading.catch((error): Reading => {
    if ((task.gate && !task.gate.lacksGpu) || !(error instanceof JobFailure)) throw error;
    warn(job, observed, 'benchmarks-unread', error.message);
    return { figures: [], untimed: [] };
  });
  if (untimed.length > 0) {
    const message = `No figure was recorded for ${firstOf(untimed, 3)}, which gave an error, or a time such as 0 or NaN.`;
    warn(job, observed, 'benchmarks-unread', message);
  }
  if (benchmarks.length > 0) {
    // Node knows no model for some Arm processors.
    const hardware = observed.gpu?.model ?? (cpus()[0]?.model.trim() || machine());
    observed.speed = { hardware, measuredIn: plan.id, benchmarks };
    log.line(`Recorded ${count(benchmarks.length, 'benchmark')} on ${observed.speed.hardware}`);
  }
  if (!task.gate) return;
  const { speed, warnings, failure } = judgeSpeed(observed.speed, task.gate);
  observed.speed = speed;
  for (const { code, message } of warnings) warn(job, observed, code, message);
  if (failure) throw new JobFailure(failure.code, failure.message);
}
