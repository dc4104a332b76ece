import { sha256 } from '../../base/hash';
import type { JobContext, Observed } from '../job/job';
import { withoutSecrets } from './survey';

const MAX_VALUE = 300;

/**
 * The inputs of the cache key that are not settings of the job. They may be secret, so a lock holds only their hashes.
 */
const HASHED = /^(?:secret |file |host (?!Python$)|index URLs$)/;

/**
 * Everything that can change a job's result, except its sources, image, packages and driver. The keys are the names
 * that users know.
 */
export function settingsOf({ task, plan, log }: JobContext, { gpu }: Observed): Record<string, string> {
  const { image: _, env, hyperparameters, ...settings } = task.settings;
  const short = (hash: string): string => `#${hash.slice(0, 8)}`;
  const entries: (readonly [string, unknown])[] = [
    ...Object.entries(settings),
    ...Object.entries(env).map(([name, value]) => [`env.${name}`, value] as const),
    ...Object.entries(hyperparameters).map(([name, value]) => [`hyperparameters.${name}`, value] as const),
    ...Object.entries(task.matrix).map(([name, value]) => [`matrix.${name}`, value] as const),
    ['compute', task.machine.name],
    ['GPU', gpu && `${gpu.count} × ${gpu.model}`],
    ['--from', plan.from?.name],
    ...task.fixtures.map(({ job, manifest }) => [`files of ${job}`, short(manifest.sha256)] as const),
    ...Object.entries(task.keys.inputs).flatMap(([name, hash]) =>
      HASHED.test(name) ? [[name, short(hash)] as const] : [],
    ),
  ];
  const textOf = (value: unknown): string => {
    const text = withoutSecrets(log.secrets.redact(Array.isArray(value) ? value.join(', ') : String(value)));
    return text.length > MAX_VALUE ? `${text.slice(0, MAX_VALUE)}… ${short(sha256(text))}` : text;
  };
  const isSet = (value: unknown): boolean => value !== undefined && !(Array.isArray(value) && value.length === 0);
  return Object.fromEntries(entries.flatMap(([name, value]) => (isSet(value) ? [[name, textOf(value)]] : [])));
}
