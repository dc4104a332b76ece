/** Times the phases of a task. One that is entered again adds to its time. */
export class Phases {
  readonly seconds: Record<string, number> = {};
  current = 'start';
  private since?: number;

  constructor(private readonly onPhase?: (phase: string) => void) {}

  enter(phase: string): void {
    this.leave();
    this.current = phase;
    this.since = performance.now();
    this.onPhase?.(phase);
  }

  leave(): void {
    if (this.since === undefined) return;
    const milliseconds = (this.seconds[this.current] ?? 0) * 1000 + performance.now() - this.since;
    this.seconds[this.current] = Math.round(milliseconds) / 1000;
    this.since = undefined;
  }
}
