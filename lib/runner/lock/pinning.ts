// Makes a job install the versions that an earlier lock recorded. They are given as constraint files in variables such
// as PIP_CONSTRAINT, so that `setup` and the command obey them too.
import { pathToFileURL } from 'node:url';
import { constraintLines, type Installer, type Package, packagesFor } from '../../records/lock';
import { compareVersions, tryParseVersion } from '../../wheels/version';
import { JobFailure } from '../context';
import type { Environment } from '../environments/environment';
import type { JobContext } from '../job/job';
import { withoutSecrets } from './inventory';

/** How pip and uv say that they cannot meet a constraint. */
const UNMET = /\(constraint\)|No matching distribution|Could not find a version|no version of|you require/;
const MAX_NAMED = 5;

export class Pinning {
  private readonly packages: readonly Package[];
  private last?: Installer;

  constructor(
    private readonly job: JobContext,
    private readonly environment: Environment,
    pins: readonly Package[],
  ) {
    this.packages = pins.filter(({ name }) => !job.task.wheels.some(({ project }) => project === name));
  }

  /** Constrains pip and uv to the versions that this installer had in the lock. */
  async holdTo(installer: Installer): Promise<void> {
    const packages = packagesFor(installer, this.packages);
    // `setup` may have set the variables anew.
    const variables = this.last === undefined || this.last === 'setup' ? ['PIP_CONSTRAINT', 'UV_CONSTRAINT'] : [];
    await this.constrain('pins.txt', packages, variables);
    this.last = installer;
    const isolated = packages.filter(({ isolated }) => isolated);
    const { kind, settings } = this.job.task;
    if (isolated.length > 0 && installer === 'command' && kind === 'wheel' && settings.isolation) {
      await this.constrain('build-pins.txt', isolated, ['PIP_BUILD_CONSTRAINT', 'UV_BUILD_CONSTRAINT']);
    }
  }

  /** Pins a requirement on a git repository to the commit in the lock, which a constraint file cannot do. */
  pinned(requirement: string): string {
    return requirement.replace(/(git\+\w+:\/\/[^\s/]*\/[^\s@#;]+)(?:@[^\s#;]+)?/, (whole, repository: string) => {
      const start = `${this.job.log.secrets.redact(withoutSecrets(repository))}@`;
      const commit = this.packages.find(({ url }) => url?.startsWith(start))?.url?.slice(start.length);
      return commit ? `${repository}@${commit}` : whole;
    });
  }

  /** If the job failed because an installer could not meet a pin, gives a failure that names the pin. */
  async explain(error: unknown): Promise<unknown> {
    if (!(error instanceof JobFailure) || !['setup', 'install', 'command', 'no-tests'].includes(error.code))
      return error;
    const said = this.job.log
      .tail()
      .split('\n')
      .filter((line) => UNMET.test(line));
    const words = new Set(said.flatMap((line) => line.split(/[\s,;()]+/)));
    const unmet = new Map(
      this.packages.map((one) => [`${one.name}==${one.version}`, one] as const).filter(([pin]) => words.has(pin)),
    );
    if (unmet.size === 0) return error;
    const named = [...unmet].slice(0, MAX_NAMED);
    const gone: string[] = [];
    for (const [pin, one] of named) if (await this.isGone(one)) gone.push(pin);
    const why =
      gone.length > 0
        ? `The lock pins ${gone.join(', ')}, which the index no longer has.`
        : `The lock pins ${named.map(([pin]) => pin).join(', ')}, which conflicts with what the job requires.`;
    return new JobFailure('lock', `${why} To take what the index has now, rerun with --fresh.`);
  }

  /**
   * Whether the index lacks the pinned version. pip reports that as a conflict, so this lists the versions to find out.
   */
  private async isGone({ name, version }: Package): Promise<boolean> {
    const list = [
      '/bin/sh',
      '-c',
      '"$(command -v python || command -v python3)" -m pip index versions --pre "$0"',
      name,
    ];
    const { stdout, stderr } = await this.environment.capture(list);
    const versions = /^Available versions: (.*)/m.exec(stdout)?.[1]?.split(', ');
    if (!versions) return /No matching distribution/.test(stderr);
    return !versions.some((other) => tryParseVersion(other) && compareVersions(other, version) === 0);
  }

  private async constrain(file: string, packages: readonly Package[], variables: readonly string[]): Promise<void> {
    // As a URL, since the variables hold lists that are split at spaces.
    const url = pathToFileURL(await this.environment.place(file, `${constraintLines(packages).join('\n')}\n`)).href;
    for (const name of variables) await this.environment.prepend(name, url, ' ');
  }
}
