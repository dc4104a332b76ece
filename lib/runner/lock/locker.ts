import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { sha256 } from '../../base/hash';
import { count, firstOf } from '../../base/text';
import { type Installer, LOCK_FORMAT, type Lock, type Package, strayPackages } from '../../records/lock';
import type { Environment } from '../environments/environment';
import { type JobContext, type Observed, warn } from '../job/job';
import { type Found, Inventory, withoutSecrets } from './inventory';
import { Pinning } from './pinning';

/** Records an attempt's lock as the job runs. When a job replays an earlier lock, this also pins those versions. */
export class Locker {
  readonly pinning?: Pinning;
  private inventory?: Inventory;
  private python?: string;
  private packages: Package[] = [];
  private partial = true;
  /** By the clock of the disk. */
  private commandBegan = Number.POSITIVE_INFINITY;

  constructor(
    private readonly job: JobContext,
    private readonly environment: Environment,
  ) {
    const pins = job.task.pins?.packages ?? [];
    if (pins.length === 0) return;
    this.pinning = new Pinning(job, environment, pins);
    job.log.line(`Replaying a lock of ${count(pins.length, 'package')}`);
  }

  /** Runs work that may install packages, and then records which are installed, even if it failed. */
  async during<T>(installer: Installer, work: () => Promise<T>): Promise<T> {
    this.inventory ??= await Inventory.begin(this.job, this.environment);
    await this.pinning?.holdTo(installer);
    if (installer === 'command') this.commandBegan = await Inventory.now(this.job);
    try {
      return await work();
    } finally {
      // After a timeout the job's shell no longer answers, so the lock keeps only what was recorded earlier.
      const found = await this.inventory.own(installer === 'setup' || installer === 'command').catch(() => null);
      if (found) this.add(installer, found.python, found.packages);
      if (found !== null && installer === 'command') this.partial = false;
    }
  }

  /** Stores the lock as a blob, and names it in the result. */
  async save(observed: Observed): Promise<void> {
    const { job, python, partial } = this;
    const { task, scratch, port } = job;
    const found = (await this.inventory?.isolated().catch(() => [])) ?? [];
    const isolated = found.map(
      ({ isNew, time, ...one }): Package => ({
        ...one,
        by: time < this.commandBegan ? 'setup' : 'command',
        isolated: true,
      }),
    );
    const packages = [
      ...this.packages,
      ...new Map(isolated.map((one) => [`${identityOf(one)} ${one.by}`, one])).values(),
    ];
    const lock: Lock = {
      format: LOCK_FORMAT,
      packages: packages.sort((a, b) => (identityOf(a) < identityOf(b) ? -1 : 1)),
      partial: partial || undefined,
      python,
      image: task.settings.image,
      driver: observed.gpu?.driver,
      commits: Object.fromEntries(Object.entries(task.sources).map(([name, { commit }]) => [name, commit])),
      settings: settingsOf(job, observed),
    };
    const file = join(scratch, 'lock.json');
    await writeFile(file, JSON.stringify(lock));
    observed.lock = await port.store(file);
    this.warnOfStrays(lock, observed);
  }

  private add(installer: Installer, python: string, found: readonly Found[]): void {
    const present = new Set(found.map(identityOf));
    const known = new Set(this.packages.filter(({ replaced }) => !replaced).map(identityOf));
    const added = found.filter((one) => !known.has(identityOf(one)));
    this.python = python;
    this.packages = [
      ...this.packages.map((one) => (present.has(identityOf(one)) ? one : { ...one, replaced: true })),
      ...added.map(({ isNew, time, ...one }): Package => ({ ...one, by: isNew ? installer : 'image' })),
    ];
  }

  private warnOfStrays(lock: Lock, observed: Observed): void {
    const pins = this.job.task.pins?.packages ?? [];
    const strays = strayPackages(lock, pins).filter(({ name }) => pins.some((pin) => pin.name === name));
    if (strays.length === 0 || lock.partial) return;
    const names = strays.map(({ name, version, url }) => `${name} ${version}${url ? ` from ${url}` : ''}`);
    const why = 'A lock can pin only the packages that pip or "uv pip" installs from an index.';
    warn(
      this.job,
      observed,
      'lock-not-held',
      `The job got ${firstOf(names, 5)}, which is not what its lock has. ${why}`,
    );
  }
}

function identityOf({ name, version, url }: Pick<Package, 'name' | 'version' | 'url'>): string {
  return [name, version, url].join(' ');
}

const MAX_VALUE = 300;

/**
 * The inputs of the cache key that are not settings of the job. They may be secret, so a lock holds only their hashes.
 */
const HASHED = /^(?:secret |file |host (?!Python$)|index URLs$)/;

/**
 * Everything that can change a job's result, except its sources, image, packages and driver. The keys are the names
 * that users know.
 */
function settingsOf({ task, run, log }: JobContext, { gpu }: Observed): Record<string, string> {
  const { image: _, env, hyperparameters, ...settings } = task.settings;
  const short = (hash: string): string => `#${hash.slice(0, 8)}`;
  const entries: (readonly [string, unknown])[] = [
    ...Object.entries(settings),
    ...Object.entries(env).map(([name, value]) => [`env.${name}`, value] as const),
    ...Object.entries(hyperparameters).map(([name, value]) => [`hyperparameters.${name}`, value] as const),
    ...Object.entries(task.matrix).map(([name, value]) => [`matrix.${name}`, value] as const),
    ['compute', task.machine.name],
    ['GPU', gpu && `${gpu.count} × ${gpu.model}`],
    ['--from', run.release],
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
