import { JobFailure } from '../failure';
import { type Answer, ProbeError, type Python } from '../job/python';
import type { JobLog } from '../log';

/** Holds a framework to the version that it had when it was first present. */
export class FrameworkGuard {
  private first?: NonNullable<Answer<'framework'>>;

  constructor(
    private readonly name: string | undefined,
    private readonly log: JobLog,
  ) {}

  /** `step` is what has just run, and takes the blame for a change. */
  async check(python: Python | undefined, step: string): Promise<void> {
    const { name, first } = this;
    if (name === undefined) return;
    const now = await python?.ask('framework', { name }).catch((error) => {
      // A framework that no longer imports has changed; one that does not import yet is not present.
      if (!(error instanceof ProbeError)) throw error;
      this.log.line(`Could not read the version of ${name}:\n${error.said}`);
    });
    if (!first) {
      if (now) this.log.line(`Framework: ${name} ${now.version}`);
      this.first = now ?? undefined;
      return;
    }
    if (now?.version === first.version && now.build === first.build) return;
    const after = !now ? 'absent' : now.version === first.version ? `another build of ${now.version}` : now.version;
    throw new JobFailure(
      'framework-changed',
      `The framework changed: ${name} was ${first.version}, and is ${after} after ${step}. ` +
        `Relax whatever requires another ${name}, or choose an image that has the version required.`,
    );
  }

  requirePresent(): void {
    if (this.name === undefined || this.first) return;
    const advice = 'Choose an image that has it, or list it under "install". "framework" is the name that is imported.';
    throw new JobFailure('install', `The framework ${this.name} is not installed. ${advice}`);
  }
}
