// Searches the disk for other installations of a wheel's project. The witness (see witness.ts) misses a process that
// was started without the job's variables, but any copy that such a process imported is still there afterwards.
import { existsSync } from 'node:fs';
import { readdir, readFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { digestFile } from '../../base/hash';
import { normalizeProject } from '../../wheels';
import type { JobFolders } from '../job/folders';
import { moduleName, type NeededWheel } from '../job/needed-wheels';

/** An installation of a wheel's project, other than the job's own. */
export interface Copy {
  readonly wheel: NeededWheel;
  /** Its `site-packages` folder on the runner's machine. */
  readonly site: string;
  readonly differences: readonly string[];
}

const SITE = /^(?:site|dist)-packages$/;
const HOLDS_NO_ENVIRONMENT = /^(?:\.git|node_modules|__pycache__)$/;
const METADATA = /^(.+?)(?:-\d.*)?\.(?:dist-info|egg-info|egg-link|egg)$/;

const WHEELS = '"$WHEELS_DIR"/*.whl';
const TOOLS: readonly (readonly [RegExp, string])[] = [
  [/\btox\b/, `Give tox the wheel, so that it does not build another: tox --installpkg ${WHEELS}`],
  [
    /\bnox\b/,
    'In the noxfile, install the wheel and not ".": session.install(*glob(os.environ["WHEELS_DIR"] + "/*.whl"))',
  ],
  [
    /\buv +(?:run|sync)\b/,
    "Have uv use the job's environment, which holds the wheel: uv run --no-project python -m pytest",
  ],
  [
    /\b(?:poetry|pdm|hatch|pipenv|pixi) +(?:run|install|sync|test)\b/,
    "Run python -m pytest itself, since the job's Python has the wheel",
  ],
];

/** Advice on testing the wheel with a tool such as tox, if one of `clues` (paths or commands) names such a tool. */
export function toolAdvice(...clues: string[]): string | undefined {
  const tool = clues.flatMap((clue) => TOOLS.find(([sign]) => sign.test(clue))?.[1] ?? [])[0];
  return tool && `${tool}.`;
}

export function howToTest(path: string, command: string): string {
  const anyTool = `Keep that copy off Python's path, or install the wheel in its place: pip install ${WHEELS}.`;
  const advice = toolAdvice(/\/\.[tn]ox\//.exec(path)?.[0] ?? '', command) ?? anyTool;
  return `${advice} If the tests are meant to use another copy, write allow: [other-copy].`;
}

/** Looks through the folders that a job can write to. `isOwn` says which `site-packages` holds the job's installation. */
export async function findCopies(
  folders: JobFolders,
  wheels: readonly NeededWheel[],
  isOwn: (site: string) => boolean,
): Promise<Copy[]> {
  const copies: Copy[] = [];
  const notTheCommands = [folders.fixtures, folders.ml, folders.runner];
  for await (const site of sitesIn(folders.root, notTheCommands)) {
    for (const entry of isOwn(site) ? [] : await readdir(site)) {
      const project = normalizeProject(METADATA.exec(entry)?.[1] ?? '');
      const wheel = wheels.find((each) => each.project === project);
      if (wheel) copies.push({ wheel, site, differences: await differences(site, entry, wheel, wheels) });
    }
  }
  return copies;
}

async function* sitesIn(folder: string, except: readonly string[]): AsyncGenerator<string> {
  // Tests leave behind folders that nobody may read.
  for (const entry of await readdir(folder, { withFileTypes: true }).catch(() => [])) {
    const path = join(folder, entry.name);
    if (!entry.isDirectory() || HOLDS_NO_ENVIRONMENT.test(entry.name) || except.includes(path)) continue;
    if (SITE.test(entry.name)) yield path;
    else yield* sitesIn(path, except);
  }
}

async function differences(
  site: string,
  metadata: string,
  wheel: NeededWheel,
  wheels: readonly NeededWheel[],
): Promise<string[]> {
  const found: string[] = [];
  for (const [path, expected] of wheel.files) {
    if (expected === null || path.startsWith(`${wheel.distInfo}/`)) continue;
    const file = await digestFile(join(site, path)).catch(() => undefined);
    if (!file) found.push(`${path} is missing`);
    else if (!wheels.some(({ files }) => files.get(path) === file.sha256)) found.push(`${path} differs`);
  }
  const record = await readFile(join(site, metadata, 'RECORD'), 'utf8').catch(() => '');
  for (const [path] of record.matchAll(/^[^,"\n]+(?=,)/gm)) {
    const isCode = moduleName(path) !== undefined || basename(path).endsWith('.pth');
    const isExtra = isCode && !path.startsWith('..') && !wheel.files.has(path) && existsSync(join(site, path));
    if (isExtra) found.push(`${path} is not in the wheel`);
  }
  return found;
}
