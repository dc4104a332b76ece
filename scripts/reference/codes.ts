import { WAIVERS } from '../../lib/cli/upload/objections';
import {
  type CodeHelp,
  EVIDENCE_FAULTS,
  EVIDENCE_NOTES,
  isEvidenceFault,
  RUN_WARNINGS,
} from '../../lib/config/warning-codes';
import { FAILURE_CODES } from '../../lib/records/codes';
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
    helpTable(Object.fromEntries(Object.entries(FAILURE_CODES).filter(([name]) => !isEvidenceFault(name)))),
    "These come from a test's [evidence](../evidence.md). The test's `allow` accepts them, and the release then records that it did:",
    helpTable(EVIDENCE_FAULTS),
    '## Warnings',
    "A warning is about something that may be meant, and does not fail a job. The job's `allow` silences these:",
    helpTable(EVIDENCE_NOTES),
    'These are about the run around the job, and cannot be silenced:',
    helpTable(RUN_WARNINGS),
    '## Findings',
    "[The audit](../building.md#the-audit) reports these faults of a wheel, each with a remedy. An error fails the job that built the wheel, unless the job's `allow` lists its code.",
    table(
      ['Code', 'Severity', 'Meaning'],
      Object.entries(FINDING_CODES).map(([name, { severity, meaning }]) => [code(name), severity, meaning]),
    ),
    '## Objections to an upload',
    '`gpu-wheels upload` sends nothing while one of these stands, unless `--allow` names its code.',
    table(
      ['Code', 'Allow it if'],
      Object.entries(WAIVERS).map(([name, when]) => [code(name), when.replace('linux_*', code('linux_*'))]),
    ),
  ];
}
