import type { Prepared } from '../run/records';
import type { TaskContext } from './context';
import { withoutCredentials } from './http';
import { hostGpu } from './nvidia-smi';
import { pipSettings } from './pip-config';
import { runProgram } from './processes';

const DESCRIBE_PYTHON = 'import sys; print(sys.implementation.name, sys.version.split()[0] + sys.abiflags)';

/** What jobs take from this machine, and so what their cache keys must cover. */
export async function hostFacts(context: TaskContext): Promise<Prepared['host']> {
  const { env, signal, plan } = context;
  const [python, gpu] = await Promise.all([
    // In the runner's own folder, as when a job's environment is made: pyenv chooses a Python by that.
    runProgram('python3', ['-IS', '-c', DESCRIBE_PYTHON], { env, signal }),
    plan.deployment.host === 'local' ? hostGpu(context) : undefined,
  ]);
  const { indexUrls, findLinks } = pipSettings(context);
  return {
    platform: `${process.platform}-${process.arch}`,
    python: python.code === 0 ? python.stdout.trim() : undefined,
    gpu: gpu?.model,
    indexUrls: [...indexUrls, ...findLinks].map(withoutCredentials),
  };
}
