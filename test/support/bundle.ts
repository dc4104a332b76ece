import { join } from 'node:path';
import { build } from 'esbuild';
import { ROOT, tempFolder } from './paths';

/** Makes a script that plain `node` can run, for what takes a process of its own. Imports start at the repository's root. */
export async function bundleScript(contents: string) {
  const outfile = join(tempFolder(), 'script.js');
  await build({
    stdin: { contents, resolveDir: ROOT, loader: 'ts' },
    bundle: true,
    platform: 'node',
    loader: { '.py': 'text', '.css': 'text', '.html': 'text' },
    outfile,
  });
  return outfile;
}
