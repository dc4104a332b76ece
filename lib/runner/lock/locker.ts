import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { count, firstOf } from '../../base/text';
import { strayPackages } from '../../run/triage/locks';
import type { Installer, Lock, Package } from '../../run/triage/records';
import { putBlob } from '../../store';
import type { Environment } from '../environments/environment';
import { type JobContext, type Observed, warn } from '../job/job';
import { Pinning } from './pinning';
import { settingsOf } from './settings';
import { type Found, Survey } from './survey';

/** Records an attempt's lock as the job runs. When a job replays an earlier lock, this also pins those versions. */
export class Locker {
  readonly pinning?: Pinning;
  private survey?: Survey;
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

  /** Runs a step that may install packages, and then records which are installed, even if the step failed. */
  async during<T>(installer: Installer, work: () => Promise<T>): Promise<T> {
    this.survey ??= await Survey.begin(this.job, this.environment);
    await this.pinning?.holdTo(installer);
    if (installer === 'command') this.commandBegan = await Survey.now(this.job);
    try {
      return await work();
    } finally {
      // After a timeout the job's shell no longer answers, so the lock keeps only what was recorded earlier.
      const found = await this.survey.own(installer === 'setup' || installer === 'command').catch(() => null);
      if (found) this.add(installer, found.python, found.packages);
      if (found !== null && installer === 'command') this.partial = false;
    }
  }

  /** Stores the lock as a blob, and names it in the result. */
  async save(observed: Observed): Promise<void> {
    const { job, python, partial } = this;
    const { task, scratch, work } = job;
    const found = (await this.survey?.isolated().catch(() => [])) ?? [];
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
    observed.lock = await putBlob(work, file);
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
