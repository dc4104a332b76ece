import { chmodSync, existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { tempFolder } from '../../support/paths';

/**
 * Stand-ins for docker or podman, each a `case` over its arguments. Any other call succeeds in silence, except that no
 * image is found. They note their arguments, and what `login` is told.
 */
export function fakeEngines(cases: Record<string, string>) {
  const script = (own: string) => `#!/bin/sh
here=\${0%/*}
echo "$*" >> "$here/calls"
case "$*" in
  ${own}
  login*) read -r password; echo "$password" >> "$here/passwords" ;;
  'image inspect'*) exit 1 ;;
esac
`;
  const folder = tempFolder(Object.fromEntries(Object.entries(cases).map(([name, own]) => [name, script(own)])));
  for (const name of Object.keys(cases)) chmodSync(join(folder, name), 0o755);
  const lines = (file: string) =>
    (existsSync(join(folder, file)) ? readFileSync(join(folder, file), 'utf8') : '').split('\n').filter(Boolean);
  return { env: { PATH: folder }, calls: () => lines('calls'), passwords: () => lines('passwords') };
}
