import { clearScreenDown, moveCursor } from 'node:readline';
import type { JobResult, Task } from '../run/records';
import { colors, duration, note } from './output';

interface Running {
  readonly since: number;
  phase: string;
}

const REDRAW_MS = 250;

/** Progress on stderr: a line as each job starts and ends, or on a terminal a live block of the running jobs. */
export class RunProgress {
  private readonly running = new Map<string, Running>();
  private readonly live = process.stderr.isTTY && process.env.TERM !== 'dumb';
  private drawnLines = 0;

  /** `quiet` leaves out the lines that would stay: those on each job's start and end. */
  constructor(private readonly options: { readonly quiet?: boolean } = {}) {}

  async follow(task: Task, perform: (onPhase: (phase: string) => void) => Promise<JobResult>): Promise<JobResult> {
    const name = task.attempt > 1 ? `${task.id} (attempt ${task.attempt})` : task.id;
    const job: Running = { since: Date.now(), phase: 'starting' };
    this.running.set(name, job);
    if (!this.live) this.redraw(`started  ${name}`);
    const timer = setInterval(() => this.redraw(), REDRAW_MS);
    let ending = `${colors.red('failed')}   ${name}`;
    try {
      const result = await perform((phase) => {
        job.phase = phase;
      });
      ending = `${result.failure ? ending : `${colors.green('passed')}   ${name}`}  ${duration(result.seconds)}`;
      return result;
    } finally {
      clearInterval(timer);
      this.running.delete(name);
      this.redraw(ending);
    }
  }

  /** Redraws the list of running jobs. `line` is printed above it, and is not erased by the next redraw. */
  private redraw(line?: string): void {
    const { stderr } = process;
    if (this.drawnLines > 0) {
      moveCursor(stderr, 0, -this.drawnLines);
      clearScreenDown(stderr);
    }
    if (line && !this.options.quiet) note(line);
    if (!this.live) return;
    // A block that wraps or scrolls could not be erased.
    const shown = [...this.running].slice(0, Math.max(1, (stderr.rows || 24) - 2));
    for (const [name, { since, phase }] of shown) {
      const text = `running  ${name}  ${phase}  ${duration((Date.now() - since) / 1000)}`;
      note(colors.cyan(text.slice(0, (stderr.columns || 80) - 1)));
    }
    this.drawnLines = shown.length;
  }
}
