import { JobFailure } from '../context';
import { type Python, QuestionError, type Reply } from '../job/python';
import type { JobLog } from '../log';

type Identity = NonNullable<Reply<'framework'>>;

/** Fails the job if its framework changes from the version and build that were first seen. */
export class FrameworkGuard {
  private first?: Identity;

  constructor(
    private readonly name: string | undefined,
    private readonly log: JobLog,
  ) {}

  /** `phase` names what has just run. If the framework has changed, the message gives that phase as the cause. */
  async check(python: Python | undefined, phase: string): Promise<void> {
    const { name, first } = this;
    if (name === undefined) return;
    const now = await python?.ask('framework', { name }).catch((error) => {
      // A framework that fails to import counts as absent. That is a change only if an earlier check found it.
      if (!(error instanceof QuestionError)) throw error;
      this.log.line(`Could not read the version of ${name}:\n${error.said}`);
    });
    if (!first) {
      if (now) this.log.line(`Framework: ${name} ${now.version}`);
      this.first = now ?? undefined;
      return;
    }
    const advice = `Something requires another ${name}. Relax that requirement, or start from a version that meets it, in "install" or in the image.`;
    this.requireSame(now ?? undefined, `after ${phase}. ${advice}`);
  }

  /** Fails the job if a process of its command, or an environment that the command made, had another framework. */
  checkCopy(path: string, copy: Identity): void {
    const advice = `Run the tests with the job's own Python, or give the other environment the same ${this.name}.`;
    this.requireSame(copy, `in ${path}, which the command used. ${advice}`);
  }

  private requireSame(now: Identity | undefined, where: string): void {
    const { name, first } = this;
    // A copy with no metadata is known only by its build.
    const sameVersion = now?.version === first?.version || now?.version === '';
    if (!first || (sameVersion && now?.build === first.build)) return;
    const found = !now ? 'absent' : sameVersion ? `another build${now.version && ` of ${now.version}`}` : now.version;
    const message = `The framework changed: ${name} was ${first.version}, and is ${found} ${where}`;
    throw new JobFailure('framework-changed', message);
  }

  requirePresent(): void {
    if (this.name === undefined || this.first) return;
    const advice = 'Choose an image that has it, or list it under "install". "framework" is the name that is imported.';
    throw new JobFailure('install', `The framework ${this.name} is not installed. ${advice}`);
  }
}
