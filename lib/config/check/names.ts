import { quote } from '../../base/quote';
import type { Findings } from '../findings';
import type { Path } from '../tree';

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
