import type { Diagnostic } from '../../base/diagnostics';

const MAX_WARNINGS = 1000;

/** Where something stands in the user's file. */
export interface Place {
  readonly path: string;
  readonly line?: number;
}

/** Ends the reading of a file that would crash smdebug's parser, or that it would run as code. */
export class Rejection extends Error {
  constructor(
    readonly code: string,
    readonly place: Place,
    message: string,
  ) {
    super(message);
  }
}

/** What one reading of a file found: our diagnostics, and the flags that smdebug would log. */
export class Report {
  readonly diagnostics: Diagnostic[] = [];
  readonly flags = new Set<string>();

  error(code: string, place: Place, message: string): void {
    this.add('error', code, place, message);
  }

  warn(code: string, place: Place, message: string): void {
    const count = this.diagnostics.length;
    if (count < MAX_WARNINGS) this.add('warning', code, place, message);
    if (count === MAX_WARNINGS) this.add('warning', 'LIMIT', { path: '$' }, 'Further warnings are left out.');
  }

  private add(severity: Diagnostic['severity'], code: string, { path, line }: Place, message: string): void {
    this.diagnostics.push({ severity, code, path, message, ...(line === undefined ? {} : { line }) });
  }
}
