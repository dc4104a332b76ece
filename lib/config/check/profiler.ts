import { type ProfilerSpec, renderProfilerConfig, validateProfiler } from '../../sagemaker';
import { hasExpression } from '../expressions/parse';
import type { Findings } from '../findings';
import { hasToken, TOKEN_REFUSED } from '../tokens';
import type { Path } from '../tree';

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
export function checkProfiler(spec: ProfilerSpec, path: Path, findings: Findings): void {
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
