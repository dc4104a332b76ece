import { createHash } from 'node:crypto';
import { createWriteStream, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { ZipFile } from 'yazl';
import { tempFolder } from './paths';

type Files = Record<string, string | Buffer>;

export interface WheelOptions {
  name: string;
  version: string;
  /** By default one package, named after the project, that holds `__version__`. */
  files?: Files;
  requires?: string[];
  requiresPython?: string;
  tag?: string;
  /** By default a new temporary one. */
  folder?: string;
}

/** Writes a valid wheel and gives its path. The same options give the same bytes. */
export function makeWheel(options: WheelOptions) {
  const { name, version, tag = 'py3-none-any', folder = tempFolder() } = options;
  mkdirSync(folder, { recursive: true });
  return writeZip(join(folder, `${escaped(name)}-${version}-${tag}.whl`), wheelFiles(options));
}

/** All that is in a wheel, for tests that damage it before they call `writeZip`. */
export function wheelFiles({
  name,
  version,
  files,
  requires = [],
  requiresPython,
  tag = 'py3-none-any',
}: WheelOptions) {
  const distInfo = `${escaped(name)}-${version}.dist-info`;
  const metadata = [
    'Metadata-Version: 2.1',
    `Name: ${name}`,
    `Version: ${version}`,
    ...(requiresPython ? [`Requires-Python: ${requiresPython}`] : []),
    ...requires.map((requirement) => `Requires-Dist: ${requirement}`),
  ];
  const generated: Files = {
    [`${distInfo}/METADATA`]: `${metadata.join('\n')}\n`,
    [`${distInfo}/WHEEL`]: `Wheel-Version: 1.0\nGenerator: test\nRoot-Is-Purelib: true\nTag: ${tag}\n`,
  };
  const content = files ?? { [`${escaped(name).toLowerCase()}/__init__.py`]: `__version__ = "${version}"\n` };
  // `files` come first in the archive, and may replace the generated ones.
  const all = { ...content, ...generated, ...content };
  const rows = Object.entries(all).map(([path, body]) => {
    const hash = createHash('sha256').update(body).digest('base64url');
    return `${/[,"]/.test(path) ? `"${path.replaceAll('"', '""')}"` : path},sha256=${hash},${Buffer.byteLength(body)}\n`;
  });
  return { ...all, [`${distInfo}/RECORD`]: `${rows.join('')}${distInfo}/RECORD,,\n` } as Files;
}

export async function writeZip(path: string, files: Files, { zip64 = false, mode: plainMode = 0o100644 } = {}) {
  const zip = new ZipFile();
  for (const [name, body] of Object.entries(files)) {
    const options = { mtime: new Date(2020, 0, 1), forceDosTimestamp: true, forceZip64Format: zip64 };
    const mode = body.slice(0, 2).toString() === '#!' ? 0o100755 : plainMode;
    if (name.endsWith('/')) zip.addEmptyDirectory(name, options);
    else zip.addBuffer(Buffer.from(body), name, { ...options, mode });
  }
  zip.end({ forceZip64Format: zip64, comment: '' });
  await pipeline(zip.outputStream, createWriteStream(path));
  return path;
}

const escaped = (name: string) => name.replace(/[-_.]+/g, '_');
