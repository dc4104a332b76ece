import { hasExpression } from './expressions';
import type { Findings } from './findings';
import { machineOf } from './machine';
import { checkDistinct, keyPaths } from './names';
import type { Group } from './needs';
import { checkProfiler } from './profiler';
import type { JobDescription } from './schema';
import { checkShellText } from './slips';

/** Where the runner looks for what a job made. */
const OWN_VARIABLES = ['OUTPUT_DIR', 'WHEELS_DIR', 'FIXTURES_DIR', 'RESULT_FILE', 'JUNIT_DIR'];

/** Checks what is the same in every cell of a job. */
export function checkJob(group: Group, findings: Findings): void {
  const { description: job, path } = group;
  checkScripts(group, findings);
  checkVariables(group, findings);
  if (job.profiler) checkProfiler(job.profiler, [...path, 'profiler'], findings);
  if (job.gpus !== undefined && job.gpuDevices) {
    findings.error([...path, 'gpuDevices'], 'conflict', 'Keep one of "gpus" and "gpuDevices".');
  }
  for (const key of ['keepEntrypoint', 'shmSize'] as const) {
    if (job[key] && !has(group, 'image', findings)) {
      findings.warn([...path, key], 'unused', `"${key}" does nothing without an "image".`);
    }
  }
}

export function checkGpus({ description: job, path }: Group, compute: string, findings: Findings): void {
  const { size, gpus } = machineOf(compute);
  const count = gpus?.count ?? 0;
  const wanted = job.gpus ?? job.gpuDevices?.length ?? 0;
  if (!size || wanted <= count) return;
  const offer = ['no GPU', 'one GPU'][count] ?? `${count} GPUs`;
  const choice = wanted === 1 ? 'gpu-small' : wanted <= 4 ? 'gpu-large' : 'a fleet';
  const place = [...path, job.gpus === undefined ? 'gpuDevices' : 'gpus'];
  findings.error(
    place,
    'conflict',
    `${compute} has ${offer}, and the job asks for ${wanted}. Set "compute" to ${choice}.`,
  );
}

function has({ description, path }: Group, key: keyof JobDescription, findings: Findings): boolean {
  return key in description || findings.isUnusable([...path, key]);
}

function checkScripts(group: Group, findings: Findings): void {
  const { description: job, kind, path } = group;
  for (const key of ['setup', 'command'] as const) {
    checkShellText(job[key] ?? '', [...path, key], findings);
    if (!hasExpression(job[key] ?? '')) continue;
    const fix = 'Put the expression in "env" and use that variable; a matrix value is already in $MATRIX_<KEY>.';
    findings.error(
      [...path, key],
      'bad-expression',
      `"${key}" takes no \${{ }}, so that no value can become shell code. ${fix}`,
    );
  }
  if (job.command?.trim() === '') findings.check([...path, 'command'], 'The command is empty. Say what to run.');
  if (has(group, 'command', findings)) return;
  if (kind !== 'wheel') findings.error([...path, 'command'], 'missing-key', `Add "command": what the ${kind} runs.`);
  else if (!has(group, 'source', findings)) {
    findings.error([...path, 'source'], 'missing-key', 'Add "source": the project to build. Or give a "command".');
  }
}

function checkVariables({ description: job, path }: Group, findings: Findings): void {
  for (const key of ['env', 'secrets'] as const) {
    for (const name of Object.keys(job[key] ?? {})) {
      const place = [...path, key, name];
      if (OWN_VARIABLES.includes(name)) {
        findings.error(place, 'name-clash', `$${name} is set for every job, and cannot be changed. Use another name.`);
      } else if (key === 'secrets' && Object.hasOwn(job.env ?? {}, name)) {
        findings.error(place, 'name-clash', `$${name} is in "env" too. Keep one.`);
      }
    }
  }
  const hyperparameters = keyPaths([...path, 'hyperparameters'], job.hyperparameters);
  checkDistinct(hyperparameters, (name) => `$SM_HP_${name.toUpperCase()}`, findings);
}
