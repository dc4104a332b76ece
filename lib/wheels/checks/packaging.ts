// What keeps pip or uv from installing a wheel, and what they overlook. The tests try each case with both.
import { isUtf8 } from 'node:buffer';
import { quote } from '../../base/text';
import { error, listed, warning } from '../finding-codes';
import { readHeaders } from '../headers';
import type { Members } from '../members';
import { parseTags } from '../names';
import { tryParseVersion } from '../version';
import { readWhole, type WheelFile } from '../wheel-file';
import type { Finding } from '../wheel-info';

const REPACK = 'Unpack it with `python -m zipfile -e`, and pack it again with `wheel pack`.';
const DATA_FOLDERS = ['purelib', 'platlib', 'scripts', 'headers', 'data'];

export async function checkPackaging(
  filename: string,
  wheel: WheelFile,
  members: Members,
  badRequirement: string | undefined,
): Promise<Finding[]> {
  return [
    ...checkArchive(wheel, members),
    ...checkMetadata(filename, wheel, badRequirement),
    ...(await checkScripts(wheel)),
    ...checkDataFolder(wheel),
    ...checkTopLevel(wheel),
    ...checkStatedTags(wheel),
  ];
}

function* checkArchive({ zip }: WheelFile, { wrongRecord }: Members): Iterable<Finding> {
  if (zip.contradiction) {
    const { path, problem } = zip.contradiction;
    yield error('zip-headers', `The zip header of ${path} ${problem}, so uv refuses the wheel. ${REPACK}`, path);
  }
  if (wrongRecord) {
    const { path, problem, count } = wrongRecord;
    const others = count > 1 ? ` It is one of ${count} such mistakes.` : '';
    const remedy =
      'pip and uv still install the wheel. If it is yours and was changed after its build, rewrite RECORD with `wheel pack`.';
    yield warning('wrong-record', `${problem}${others} ${remedy}`, path);
  }
}

function* checkMetadata(filename: string, wheel: WheelFile, badRequirement: string | undefined): Iterable<Finding> {
  const [, version = ''] = filename.split('-');
  if (!tryParseVersion(version)) {
    const remedy = `Build it with a current backend, which writes ${wheel.filename.version}.`;
    yield error('bad-metadata', `Installers do not accept "${version}" as the version in a file name. ${remedy}`);
  }
  for (const [name, file] of Object.entries({ METADATA: wheel.metadata, WHEEL: wheel.format })) {
    if (isUtf8(file)) continue;
    const remedy = 'Save the files that it is made from, such as the README, as UTF-8.';
    yield error('bad-metadata', `${name} is not UTF-8, so pip cannot read it. ${remedy}`, `${wheel.distInfo}/${name}`);
  }
  if (wheel.recordHasBlankLine) {
    yield error('bad-metadata', `RECORD has a blank line, on which pip crashes. ${REPACK}`, `${wheel.distInfo}/RECORD`);
  }
  if (badRequirement !== undefined) {
    const remedy = 'Give each requirement an item of its own, in a form such as "numpy>=2,<3".';
    const message = `pip cannot read the requirement ${quote(badRequirement)}. ${remedy}`;
    yield error('bad-metadata', message, `${wheel.distInfo}/METADATA`);
  }
}

async function checkScripts({ zip, distInfo }: WheelFile): Promise<Finding[]> {
  const path = `${distInfo}/entry_points.txt`;
  if (!zip.entries.has(path)) return [];
  let section = '';
  for (const line of (await readWhole(zip, path)).toString().split('\n')) {
    const text = line.trim();
    if (text.startsWith('[')) section = text;
    const isScript = /^\[(console|gui)_scripts\]$/.test(section) && /^[^#;[][^=]*=/.test(text);
    if (isScript && !/^[^=]+=\s*[\p{L}\p{N}_.]+\s*:\s*[\p{L}\p{N}_]/u.test(text)) {
      const remedy = 'Write it as name = package.module:function.';
      return [error('bad-metadata', `pip cannot make the script ${quote(text)}. ${remedy}`, path)];
    }
  }
  return [];
}

function* checkDataFolder({ zip }: WheelFile): Iterable<Finding> {
  const inData = [...zip.entries.keys()].filter((path) => /^[^/]*\.data(\/.|$)/.test(path));
  const strays = inData.filter((path) => !DATA_FOLDERS.includes(/^[^/]*\/([^/]*)\//.exec(path)?.[1] ?? ''));
  // pip overlooks an empty folder.
  const stray = strays.find((path) => !path.endsWith('/')) ?? strays[0];
  if (stray !== undefined) {
    const who = stray.endsWith('/') ? 'uv' : 'pip';
    const remedy = `Move it into the package, or into one of these subfolders of .data: ${listed(DATA_FOLDERS)}.`;
    yield error('bad-data-folder', `${who} has no place to install ${stray}. ${remedy}`, stray);
  }
  const nested = inData.find((path) => /^[^/]*\/scripts\/[^/]+\//.test(path));
  if (nested !== undefined) {
    const message = `uv refuses ${nested}, because it is in a folder among the scripts. Keep only files there.`;
    yield error('bad-data-folder', message, nested);
  }
}

/** Many repositories have these folders, and a search for packages takes them along. */
const NOT_A_PRODUCT = /^(tests?|benchmarks?|examples?|docs?|build)$/;

function* checkTopLevel({ zip, filename }: WheelFile): Iterable<Finding> {
  const tops = new Set([...zip.entries.keys()].flatMap((path) => /^[^/.]+(?=\/.*\.py$)/.exec(path) ?? []));
  const strays = [...tops].filter((top) => NOT_A_PRODUCT.test(top) && top !== filename.project);
  if (strays.length === 0) return;
  const message =
    `The wheel installs ${listed(strays.map((top) => `${top}/`))} at the top of site-packages, where it hides the user's ` +
    "own package of that name and overwrites any other wheel's. Leave it out of the build's list of packages.";
  yield error('stray-package', message, strays[0]);
}

function* checkStatedTags({ filename, format, distInfo }: WheelFile): Iterable<Finding> {
  const stated = readHeaders(format, 'Tag');
  // Builders differ in whether they list the aliases of a tag, so it is enough that the two sets share one tag.
  const own = parseTags(filename.tag);
  const agrees = (tag: string): boolean => {
    const other = parseTags(tag);
    return (['pythons', 'abis', 'platforms'] as const).every((part) =>
      other[part].some((one) => own[part].includes(one)),
    );
  };
  if (stated.length === 0 || stated.some(agrees)) return;
  const remedy = 'Change tags with `wheel tags` or `auditwheel repair`, and not by renaming the file.';
  const message = `The file name says ${filename.tag}, but WHEEL says ${listed(stated)}. ${remedy}`;
  yield warning('tag-mismatch', message, `${distInfo}/WHEEL`);
}
