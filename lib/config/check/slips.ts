// Warns of text that is valid but probably a mistake: characters pasted from a document, and expressions that are
// mistyped.
import { quote } from '../../base/text';
import type { Findings } from '../findings';
import type { Path } from '../tree';

const INVISIBLE = /[\u00a0\u200b\u202f\u2060\ufeff]/;
const QUOTED_OR_COMMENT = /\\.|'[^']*'?|"[^"]*"?|#.*/g;
const TYPOGRAPHY = /[“”„‘’]|(?<!\S)[–—](?=[\w-])/;
const NEARLY_AN_EXPRESSION = /(?:\$\{|\{\{) *(?:matrix|Parameters|Execution|Sources|Steps)\.[\w.-]+/;

export function checkInvisible(text: string, path: Path, findings: Findings): void {
  const [found] = INVISIBLE.exec(text) ?? [];
  if (found)
    findings.warn(
      path,
      'pasted',
      `The text holds the invisible character ${quote(found)}. It was probably pasted in: delete the text and type it by hand.`,
    );
}

/** Warns of pasted characters in a script, except inside quotes and comments, where they do no harm. */
export function checkShellText(script: string, path: Path, findings: Findings): void {
  const code = script.replace(QUOTED_OR_COMMENT, '_');
  const [found] = TYPOGRAPHY.exec(code) ?? [];
  if (found)
    findings.warn(
      path,
      'pasted',
      `${found} is a typographic character, which the shell does not read as a quote or a dash. Type ", ' or - in its place.`,
    );
  checkInvisible(code, path, findings);
}

/** `text` is what lies outside any real expression. */
export function checkNearExpression(text: string, path: Path, findings: Findings): void {
  const [found] = NEARLY_AN_EXPRESSION.exec(text) ?? [];
  if (!found) return;
  findings.warn(
    path,
    'not-an-expression',
    `${quote(found)} is not an expression, so it will not be replaced. An expression is written \${{ name }}.`,
  );
}

/** A source's or a matrix key's name as it appears in a variable. */
export function variablePart(name: string): string {
  return name.toUpperCase().replaceAll('-', '_');
}

/** Reports names that would become the same variable. `becomes` gives a name's variable, such as `$CORE_DIR`. */
export function checkDistinct(paths: Iterable<Path>, becomes: (name: string) => string, findings: Findings): void {
  const owners = new Map<string, string>();
  for (const path of paths) {
    const name = String(path.at(-1));
    const owner = owners.get(becomes(name)) ?? name;
    owners.set(becomes(name), owner);
    if (owner !== name) {
      findings.error(
        path,
        'name-clash',
        `${quote(owner)} and ${quote(name)} would both become the variable ${becomes(name)}. Rename one.`,
      );
    }
  }
}

export function keyPaths(section: Path, record: object = {}): Path[] {
  return Object.keys(record).map((key) => [...section, key]);
}
