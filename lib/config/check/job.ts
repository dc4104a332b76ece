import { type ProfilerSpec, renderProfilerConfig, validateProfiler } from '../../sagemaker';
import { hasExpression } from '../expressions/parse';
import type { Findings } from '../findings';
import { variableValue } from '../formats';
import type { JobKey } from '../job-keys';
import type { Group } from '../pipeline';
import { hasToken, type Path, TOKEN_REFUSED } from '../tree';
import { checkDistinct, checkShellText, keyPaths } from './slips';

/** Where the runner looks for what a job made. */
const OWN_VARIABLES = ['OUTPUT_DIR', 'WHEELS_DIR', 'FIXTURES_DIR', 'RESULT_FILE', 'JUNIT_DIR'];
const ARCH_VARIABLES = ['TORCH_CUDA_ARCH_LIST', 'CUDAARCHS'];

/** Checks what is the same in every cell of a job. */
export function checkJob(group: Group, findings: Findings): void {
  const { description: job, path } = group;
  checkScripts(group, findings);
  checkVariables(group, findings);
  if (job.profiler) checkProfiler(job.profiler, [...path, 'profiler'], findings);
  checkCompanions(group, findings);
}

/** Reports keys that contradict each other, and keys that do nothing without another. */
function checkCompanions(group: Group, findings: Findings): void {
  const { description: job, path } = group;
  const conflict = (key: JobKey, message: string): void => findings.error([...path, key], 'conflict', message);
  const unused = (key: JobKey, message: string): void => findings.warn([...path, key], 'unused', message);
  const given = (...keys: JobKey[]): JobKey[] => keys.filter((key) => job[key] !== undefined && job[key] !== false);

  if (job.gpus !== undefined && job.gpuDevices) conflict('gpuDevices', 'Keep one of "gpus" and "gpuDevices".');
  for (const key of has(group, 'image', findings) ? [] : given('keepEntrypoint', 'shmSize')) {
    unused(key, `"${key}" does nothing without an "image".`);
  }
  if (job.cacheFor !== undefined && job.cache === false)
    unused('cacheFor', '"cacheFor" does nothing while "cache" is false.');
  if (job.subdirectory !== undefined && !has(group, 'source', findings)) {
    conflict('subdirectory', '"subdirectory" names a folder of the source that the job works in. Add "source".');
  }
  if (job.sdist && job.command !== undefined && !has(group, 'source', findings)) {
    conflict('sdist', 'An sdist is made from the source that the job works in. Add "source".');
  }
  for (const key of given('repairExclude', 'repairPlatform')) {
    if (job.repair === false) unused(key, `"${key}" does nothing while "repair" is false.`);
    else if (!has(group, 'repair', findings)) conflict(key, `"${key}" is an option of the repair. Add "repair: true".`);
  }
  if (job.requireGpuUse && job.allow?.includes('gpu-unused')) {
    conflict('requireGpuUse', '"allow" accepts gpu-unused, which is what "requireGpuUse" forbids. Keep one of them.');
  }
  if ((job.shards ?? 1) > 1 && job.maxSlowdown !== undefined) {
    conflict(
      'shards',
      'Benchmarks are compared on one machine, so a job with "maxSlowdown" cannot have "shards". Give them a job of their own.',
    );
  }
  for (const variable of job.cudaArchs ? ARCH_VARIABLES.filter((name) => Object.hasOwn(job.env ?? {}, name)) : []) {
    const message = `"cudaArchs" sets $${variable} for the build, and the wheel is checked against "cudaArchs". Remove this variable, unless the build needs another spelling.`;
    findings.warn([...path, 'env', variable], 'conflict', message);
  }
}

function has({ description, path }: Group, key: JobKey, findings: Findings): boolean {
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

const isTaken = (name: string): string => `$${name} is set for every job, and cannot be changed. Use another name.`;

/** What is wrong with a variable that is meant for every job. */
export function sharedVariableProblem(name: string, value: string): string | undefined {
  if (OWN_VARIABLES.includes(name)) return isTaken(name);
  if (!hasExpression(value)) return variableValue(value);
  return 'This value is needed before any job runs, so it cannot hold a ${{ }} expression. Put it in the "env" of a job.';
}

/** The top-level `env`, without the variables that are reported as wrong. */
export function readSharedVariables(env: Record<string, string> = {}, findings: Findings): Record<string, string> {
  const valid = Object.entries(env).filter(([name, value]) => {
    const problem = sharedVariableProblem(name, value);
    findings.check(['env', name], problem);
    return problem === undefined;
  });
  return Object.fromEntries(valid);
}

function checkVariables({ description: job, kind, path }: Group, findings: Findings): void {
  for (const key of ['env', 'secrets'] as const) {
    for (const name of Object.keys(job[key] ?? {})) {
      const place = [...path, key, name];
      if (OWN_VARIABLES.includes(name)) findings.error(place, 'name-clash', isTaken(name));
      else if (name === 'BENCHMARK_DIR' && kind === 'test') {
        const message = 'Every test is given $BENCHMARK_DIR, and figures that are written elsewhere are not recorded.';
        findings.warn(place, 'name-clash', `${message} Use another name.`);
      } else if (key === 'secrets' && Object.hasOwn(job.env ?? {}, name)) {
        findings.error(place, 'name-clash', `$${name} is in "env" too. Keep one.`);
      }
    }
  }
  const hyperparameters = keyPaths([...path, 'hyperparameters'], job.hyperparameters);
  checkDistinct(hyperparameters, (name) => `$SM_HP_${name.toUpperCase()}`, findings);
}

/** For each key of profilerconfig.json, the key of the description that it comes from. */
const KEYS = new Map([
  ['DetailedProfilingConfig', 'detailed'],
  ['DataloaderProfilingConfig', 'dataloader'],
  ['PythonProfilingConfig', 'python'],
  ['SMDataParallelProfilingConfig', 'smdataparallel'],
  ['LocalPath', 'localPath'],
  ['MetricsRegex', 'metricsRegex'],
  ['ProfilerName', 'profilerName'],
  ['cProfileTimer', 'cprofileTimer'],
]);

/** Renders the file that the job would get, and reads it back as smdebug would. */
function checkProfiler(spec: ProfilerSpec, path: Path, findings: Findings): void {
  const texts: [string | undefined, Path][] = [
    [spec.localPath, ['localPath']],
    [spec.dataloader?.metricsRegex, ['dataloader', 'metricsRegex']],
    [spec.python?.profilerName, ['python', 'profilerName']],
    [spec.python?.cprofileTimer, ['python', 'cprofileTimer']],
  ];
  for (const [text = '', keys] of texts) {
    const place = [...path, ...keys];
    if (hasToken(text) && keys[0] !== 'localPath') findings.error(place, 'token', TOKEN_REFUSED);
    if (hasExpression(text)) {
      findings.error(
        place,
        'bad-expression',
        '"profiler" is checked before a run starts, so it cannot hold a ${{ }} expression.',
      );
    }
  }
  for (const { severity, code, path: rendered, message } of validateProfiler(renderProfilerConfig(spec)).diagnostics) {
    const place = [...path, ...rendered.split('.').flatMap((key) => KEYS.get(key) ?? [])];
    if (severity === 'error') findings.error(place, code, message);
    else findings.warn(place, code, message);
  }
}
