import { type CodeHelp, EVIDENCE_CODES, WARNING_CODES } from '../../lib/config/warning-codes';
import { FAILURE_CODES } from '../../lib/run/failure-codes';
import { FINDING_CODES } from '../../lib/wheels/finding-codes';
import { code, table } from './markdown';

/** The tables hold plain text, in which Markdown would read two `$` as a formula. */
const withCode = (text: string): string => text.replace(/"([^"]+)"|\$[A-Z_]+/g, (all, quoted) => code(quoted ?? all));

function helpTable(codes: Record<string, CodeHelp>): string {
  const row = ([name, help]: [string, CodeHelp]): string[] => [
    code(name),
    withCode(help.meaning),
    withCode(help.advice),
  ];
  return table(['Code', 'Meaning', 'What to do'], Object.entries(codes).map(row));
}

export function codesPage(): string[] {
  return [
    '# Codes of failures, warnings and findings',
    '## Failures',
    'A job that fails has one of these codes. The output shows it beside the message, and `--json` gives it as `failure`.',
    helpTable(FAILURE_CODES),
    '## Warnings',
    "A warning does not fail a job. These are about a test's [evidence](../evidence.md), and the job's `allow` accepts them:",
    helpTable(EVIDENCE_CODES),
    'These are about the run around the job, and cannot be allowed:',
    helpTable(Object.fromEntries(Object.entries(WARNING_CODES).filter(([name]) => !(name in EVIDENCE_CODES)))),
    '## Findings',
    "[The audit](../wheels.md) reports these faults of a wheel, each with a remedy. An error fails the job that built the wheel, unless the job's `allow` lists its code.",
    table(
      ['Code', 'Severity', 'Meaning'],
      Object.entries(FINDING_CODES).map(([name, { severity, meaning }]) => [code(name), severity, meaning]),
    ),
  ];
}
