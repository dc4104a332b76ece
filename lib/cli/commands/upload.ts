import { type Command, InvalidArgumentError } from 'commander';
import { CodedError, InputError, suggest } from '../../base/errors';
import { globMatcher } from '../../base/globs';
import { retry } from '../../base/retry';
import { count, fileSize, firstOf } from '../../base/text';
import type { Release, ReleasedWheel } from '../../channel/records/release';
import { isPrivate } from '../../system/http';
import { countAmong, isSdist } from '../../wheels/names';
import { JSON_HELP, locationArgument, openExistingChannel, wheelLabel } from '../channels';
import { repeated } from '../options';
import { note, print, printJson, untilInterrupted } from '../output';
import {
  type Objection,
  objectionsOfRepository,
  objectionsToFiles,
  objectionsToRelease,
  WAIVERS,
} from '../upload/objections';
import { adaptToDevpi, describeRepository, normalFilename, type Repository, readHoldings } from '../upload/repository';
import { type Copy, sendWheels, withCopies } from '../upload/send';

interface Flags {
  readonly repositoryUrl: string;
  readonly indexUrl?: string;
  readonly index?: string;
  readonly only?: string[];
  readonly allow?: string[];
  readonly dryRun?: boolean;
  readonly json?: boolean;
}

/** An index behind a cache may take a while to list what it has been sent. */
const READ_BACK_PAUSES_S = [1, 2, 4, 8, 15, 30, 60];
/** How long the index has to say what it holds, after Ctrl-C. */
const LAST_LOOK_MS = 10_000;

export function registerUpload(program: Command): void {
  program
    .command('upload')
    .description("send a release's tested wheels and its sdists to PyPI or another index")
    .addArgument(locationArgument())
    .argument('[release...]', '"latest", a date as YYYY-MM-DD, or the id of a release; several are sent as one', [
      'latest',
    ])
    .requiredOption(
      '--repository-url <url>',
      "where the index takes uploads (PyPI's is https://upload.pypi.org/legacy/); the login comes from TWINE_USERNAME and TWINE_PASSWORD, or from trusted publishing",
    )
    .option('--index-url <url>', 'where pip reads that index (default: worked out from --repository-url)')
    .option('--index <name>', 'send only the wheels of this variant index, and the sdists of their projects')
    .option('--only <glob>', 'send only the files that match, as "list" names them (repeatable)', repeated)
    .option('--allow <code>', `skip one of these checks (repeatable): ${Object.keys(WAIVERS).join(', ')}`, waivers)
    .option('--dry-run', 'make every check, and send nothing')
    .option('--json', JSON_HELP)
    .action(upload);
}

function waivers(text: string, earlier: string[] = []): string[] {
  const codes = text.split(',').map((code) => code.trim().toLowerCase());
  const unknown = codes.find((code) => !Object.hasOwn(WAIVERS, code));
  if (unknown !== undefined) throw new InvalidArgumentError(suggest(unknown, Object.keys(WAIVERS)));
  return [...earlier, ...codes];
}

async function upload(location: string, wanted: string[], flags: Flags): Promise<void> {
  const given = describeRepository(flags, process.env);
  const channel = await openExistingChannel(location);
  const release = asOne(await Promise.all(wanted.map((one) => channel.findRelease(one))));
  const chosen = chooseWheels(release, flags);
  checkObjections(release, await objectionsToRelease(channel, release, chosen), flags);
  if (given.login && !isPrivate(given.uploadUrl)) {
    note(`Warning: ${given.uploadUrl} is not HTTPS, so the password can be read on its way there.`);
  }

  // Two variant indexes may hold the very same file.
  const wheels = [...new Map(chosen.map((wheel) => [normalFilename(wheel.filename), wheel])).values()];
  await untilInterrupted(async (signal) => {
    const repository = flags.indexUrl === undefined ? await adaptToDevpi(given, signal) : given;
    const holdings = await readHoldings(repository, wheels, signal);
    checkObjections(release, objectionsOfRepository(repository, holdings, wheels, new Date()), flags);
    const toSend = wheels.filter(({ filename }) => !holdings.hashes.has(normalFilename(filename)));
    await withCopies(channel, toSend, signal, async (copies) => {
      checkObjections(release, await objectionsToFiles(channel, copies, repository, signal), flags);
      if (flags.dryRun || copies.length === 0) return;
      await sendAndConfirm(copies, repository, signal).catch(async (error: unknown) => {
        throw signal.aborted ? await interruption(copies, repository) : error;
      });
    });
    show(release, repository, wheels, toSend, flags);
  }, 'Stopping the upload.');
}

/** Several releases, such as a run's and one of Windows wheels, are checked together before any file is sent. */
function asOne(releases: readonly Release[]): Release {
  const strictest = releases.find(({ provenance }) => provenance?.cpuOnly) ?? (releases[0] as Release);
  const ids = new Set(releases.map(({ id }) => id));
  return { ...strictest, id: [...ids].join(' and '), wheels: releases.flatMap(({ wheels }) => wheels) };
}

function chooseWheels({ id, wheels }: Release, { index, only }: Flags): ReleasedWheel[] {
  const own = wheels.filter((wheel) => index === undefined || wheel.index === index);
  const inIndex = wheels.filter(
    (file) => own.includes(file) || (isSdist(file) && own.some(({ project }) => project === file.project)),
  );
  const fail = (what: string) => {
    const holds = wheels.length > 0 ? ` It holds ${firstOf(wheels.map(wheelLabel), 5)}.` : '';
    return new InputError(`Release ${id} has no wheel${what}.${holds}`);
  };
  if (inIndex.length === 0) throw fail(index === undefined ? '' : ` in the index "${index}"`);
  const matches = (wheel: ReleasedWheel, glob: string) =>
    wheelLabel(wheel) === glob || globMatcher([glob])(wheelLabel(wheel));
  const idle = only?.find((glob) => !inIndex.some((wheel) => matches(wheel, glob)));
  if (idle !== undefined) throw fail(` that matches "${idle}"`);
  return inIndex.filter((wheel) => only?.some((glob) => matches(wheel, glob)) ?? true);
}

function checkObjections({ id }: Release, objections: readonly Objection[], { allow = [] }: Flags): void {
  const standing = objections.filter(({ code }) => !allow.includes(code));
  if (standing.length === 0) return;
  const waivable = Object.entries(WAIVERS).filter(([waiver]) => standing.some(({ code }) => code === waiver));
  const lines = [
    `Nothing of release ${id} was sent:`,
    ...new Set(standing.map(({ message }) => `  ${message}`)),
    ...waivable.map(([code, when]) => `If ${when}, add --allow ${code}.`),
  ];
  throw new CodedError('refused', lines.join('\n'));
}

/**
 * Success is judged by what the index lists afterwards, and not by uv's exit status. An index may accept a file but
 * keep another of that name, and uv may fail only because a second upload sent the same file first.
 */
async function sendAndConfirm(wheels: Copy[], repository: Repository, signal: AbortSignal): Promise<void> {
  const { uploadUrl, indexUrl, login } = repository;
  note(`Sending ${countAmong(wheels)} (${fileSize(wheels.reduce((sum, { size }) => sum + size, 0))}) to ${uploadUrl}`);
  const complaint = await sendWheels(wheels, repository, signal);
  const missing = await retry(() => unlisted(wheels, repository, signal), {
    pauses: complaint ? [] : READ_BACK_PAUSES_S.map((seconds) => seconds * 1000),
    ifResult: ({ length }) => length > 0,
    onDropped: ({ length }) => note(`Waiting for ${indexUrl} to list ${count(length, 'more file')}`),
    signal,
  });
  if (missing.length === 0) return;
  const lines = [
    complaint
      ? `The upload failed:\n${complaint}`
      : 'The index accepted the files but does not list them, so --index-url may be wrong.',
    ...(complaint && !login ? ['No login was given. If one is needed, set TWINE_USERNAME and TWINE_PASSWORD.'] : []),
    `${indexUrl} does not list ${firstOf(missing, 3)}. Run the command again to send what is missing.`,
  ];
  throw new CodedError('upload', lines.join('\n'));
}

/** The names that the index does not list yet. Throws if it lists one with other bytes. */
async function unlisted(wheels: Copy[], repository: Repository, signal: AbortSignal): Promise<string[]> {
  const { hashes } = await readHoldings(repository, wheels, signal);
  return wheels.flatMap(({ filename, sha256 }) => {
    const listed = hashes.get(normalFilename(filename));
    if (listed === undefined) return filename;
    if (listed === sha256) return [];
    throw new CodedError(
      'hash-mismatch',
      `${repository.indexUrl} now lists ${filename} with the SHA-256 ${listed}, and the tested file's is ${sha256}. Yank it there, and release a new version.`,
    );
  });
}

/** Says how far an upload had come, since what was sent cannot be taken back. */
async function interruption(wheels: readonly ReleasedWheel[], repository: Repository): Promise<CodedError> {
  const holdings = await readHoldings(repository, wheels, AbortSignal.timeout(LAST_LOOK_MS)).catch(() => undefined);
  const states = wheels.map(({ filename }) => {
    if (!holdings) return `  May have been sent: ${filename}`;
    return `  ${holdings.hashes.has(normalFilename(filename)) ? 'Sent' : 'Not listed by the index'}: ${filename}`;
  });
  const lines = ['The upload was stopped.', ...states, 'Run the command again to send what is missing.'];
  return new CodedError('upload', lines.join('\n'));
}

function show(
  { id }: Release,
  { indexUrl }: Repository,
  wheels: ReleasedWheel[],
  absent: ReleasedWheel[],
  { dryRun = false, json }: Flags,
): void {
  if (json) {
    const brief = ({ filename, sha256 }: ReleasedWheel) => ({ filename, sha256 });
    const present = wheels.filter((wheel) => !absent.includes(wheel));
    printJson({ release: id, indexUrl, dryRun, uploaded: absent.map(brief), present: present.map(brief) });
    return;
  }
  const sent = dryRun ? 'Would send' : 'Sent';
  for (const wheel of wheels) print(`${absent.includes(wheel) ? sent : 'Already there:'} ${wheel.filename}`);
  if (!dryRun) print(`${indexUrl} lists ${countAmong(wheels)} of release ${id}, each with its SHA-256.`);
}
