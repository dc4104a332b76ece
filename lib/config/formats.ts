// Each check gives what is wrong with a value and how to fix it, or undefined.

import { quote } from '../base/text';
import { FINDING_CODES } from '../wheels/finding-codes';
import { formatCudaArch, parseCudaArch } from '../wheels/gpus';
import { hint } from './findings';
import { MAX_CACHE_DAYS, MAX_TIMEOUT_MINUTES } from './limits';
import { EVIDENCE_CODES } from './warning-codes';

export type Format = (text: string) => string | undefined;

const like =
  (pattern: RegExp, wanted: string): Format =>
  (text) =>
    text.length <= 2000 && pattern.test(text) ? undefined : `${quote(text)} is not ${wanted}.`;

const DURATION = /^(?:(\d+(?:\.\d+)?)d)? ?(?:(\d+(?:\.\d+)?)h)? ?(?:(\d+(?:\.\d+)?)m)? ?(?:(\d+)s)?$/i;

/** 0 for text that is not a duration. */
export function secondsOf(text: string): number {
  const [, days = 0, hours = 0, minutes = 0, seconds = 0] = DURATION.exec(text) ?? [];
  return Math.round((Number(days) * 24 + Number(hours)) * 3600 + Number(minutes) * 60 + Number(seconds));
}

export const timeout: Format = (text) => {
  const seconds = secondsOf(text);
  if (seconds === 0) return `${quote(text)} is not a timeout. Give a number and its unit, such as 45s, 90m or 3h.`;
  if (seconds <= MAX_TIMEOUT_MINUTES * 60) return undefined;
  return `${quote(text)} is longer than CodeBuild allows. Give at most ${MAX_TIMEOUT_MINUTES}m, or split the job.`;
};

export const cacheLifetime: Format = (text) => {
  const seconds = secondsOf(text);
  if (seconds === 0)
    return `${quote(text)} is not a duration such as 12h or 3d. To turn the cache off, write "cache: false".`;
  if (seconds <= MAX_CACHE_DAYS * 24 * 3600) return undefined;
  return `${quote(text)} is longer than a run's outputs are kept. Give at most ${MAX_CACHE_DAYS}d.`;
};

export const requirement: Format = (text) => {
  // This message must not quote the text.
  if (/:\/\/[^\s/@:]*:[^\s/@$]+@/.test(text)) return 'The requirement holds a password. Give it through "secrets".';
  if (/^\s*-/.test(text)) return `pip would read ${quote(text)} as an option. Run "pip install" with it in "setup".`;
  if (/^\s*(?:[<>=!]|~=)/.test(text))
    return `${quote(text)} has no project name. YAML splits a [list] at each comma, so put a requirement that holds a comma in quotes.`;
  const isSeveral = /^[^\s;@/]*[\w*],? +[A-Za-z][^;@/]*$/.test(text.slice(0, 1000).replace(/\[.*?\]/g, ''));
  return isSeveral || /^\s*$|[\r\n]/.test(text) ? 'Give one requirement in each item, such as "pytest>=8".' : undefined;
};

/** A path or glob that stays inside the folder that it is relative to. */
export const innerPath: Format = (text) =>
  text === '' || text.startsWith('/') || text.split('/').includes('..')
    ? `${quote(text)} is not inside the folder. Give a relative path without "..".`
    : undefined;

export const secretName: Format = (text) =>
  /^[\w/+=.@:][\w/+=.@:!-]{0,2047}$/.test(text)
    ? undefined
    : 'Give the name or ARN of a secret in Secrets Manager, such as ci/github-token, and never its value.';

/** CodeBuild's spelling of one commit of a pull request, which may be in a fork. */
const PULL_REQUEST_COMMIT = /^refs\/pull\/\d+\/head\^\{[0-9a-f]{40}\}$/;

/** Also for a ref that is given when a run starts. */
export const refProblem: Format = (ref) =>
  /^$|^[-+/]|[\p{Cc} ~^:?*[\\]|\.\.|@\{|\/$/u.test(ref) && !PULL_REQUEST_COMMIT.test(ref)
    ? `${quote(ref)} is not a git ref. Give a branch, a tag or a commit, such as main or v1.2.0.`
    : undefined;

export const importName = like(
  /^[\p{L}_][\p{L}\p{N}_]*(\.[\p{L}_][\p{L}\p{N}_]*)*$/u,
  'a name to import, such as flash_attn',
);
const packageName = (wanted: string): Format => like(/^[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?$/, wanted);
export const projectName = packageName('the name of a distribution, such as flash-attn');
export const extraName = packageName('the name of an extra, such as test');
export const flag = like(/^(true|false)$/i, 'true or false');
export const memorySize = like(/^[1-9]\d*([kmg]b?|b)$/i, 'a size with its unit, such as 512m or 8g');
export const pythonVersion = like(/^([a-z]+[@-]?)?\d+(\.\d+){0,2}((a|b|rc)\d+)?t?$/, 'a Python version, such as 3.12');
export const gpuDevice = like(/^(\d+(:\d+)?|(GPU|MIG)-[\w/-]+)$/, 'the index or the UUID of a GPU, such as 0');
/** Linux starts no program that has a variable of 128 KB or more, counting its name. */
export const variableValue: Format = (text) => {
  const kilobytes = Math.ceil(Buffer.byteLength(text) / 1024);
  if (kilobytes < 128) return undefined;
  return `The value has ${kilobytes} KB, and a variable can hold 127 KB. Put it in a file of a source or a fixture.`;
};
export const folder = like(/^\P{Cc}+$/u, 'a folder, such as ~/.cache/huggingface');
export const libraryName = like(
  /^[\w*?[][^\s/,\p{Cc}]*$/u,
  "a library's file name or a pattern, such as libcudart.so.12 or libtorch*",
);
export const platformTag = like(
  /^(manylinux(1|2010|2014|_\d+_\d+)|musllinux_\d+_\d+|linux)_(x86_64|aarch64|i686|armv7l|ppc64(le)?|s390x|riscv64|loongarch64)$/,
  'a platform tag with its processor, such as manylinux_2_28_x86_64',
);

/** An empty label means no label, so that an expression can leave it off for one cell or one channel. */
export const label = like(
  /^([a-z0-9]+([-_.][a-z0-9]+)*)?$/i,
  'a local version label. Give what follows the "+", in letters, digits and dots, such as cu124 or cu124.torch2.5',
);

export const subdirectory: Format = (text) =>
  /[\\\p{Cc}]/u.test(text)
    ? `${quote(text)} is not a folder of the source. Write it on one line, with "/" between its parts.`
    : innerPath(text);

export const countOrShare: Format = (text) =>
  /^(\d{1,9}|\d{1,3}(\.\d{1,6})? ?%)$/.test(text) && !(text.endsWith('%') && Number.parseFloat(text) > 100)
    ? undefined
    : `${quote(text)} is neither a count of tests, such as 3, nor a share of them up to 100%, such as 10%.`;

export const slowdown: Format = (text) =>
  /^\d{1,4}(\.\d{1,6})? ?%$/.test(text) && Number.parseFloat(text) > 0
    ? undefined
    : `${quote(text)} is not a share above 0%. Write it with its percent sign, such as 10%.`;

const CODES = Object.keys({ ...FINDING_CODES, ...EVIDENCE_CODES });

export const findingCode: Format = (text) =>
  CODES.includes(text)
    ? undefined
    : `${quote(text)} is not the code of a warning or an error that "allow" can accept. ${hint(text, CODES)}`;

/** One item may hold several architectures, as in "8.0;8.6", or none. */
const splitCudaArchs = (text: string): string[] => text.match(/[^\s;,]+/g) ?? [];

export const cudaArchs: Format = (text) => {
  const wrong = splitCudaArchs(text).find((arch) => !parseCudaArch(arch));
  if (wrong === undefined) return undefined;
  // nvcc's sm_86, CMake's 86, or the number 8.0 as a program passes it on.
  const [, digits = '', suffix] = /^(?:sm_?|compute_)?(\d{1,3})([af]?)(?:-real)?$/i.exec(wrong) ?? [];
  const meant = Number(digits) < 20 ? `${digits}.0` : `${digits.slice(0, -1)}.${digits.slice(-1)}${suffix}`;
  const fix = parseCudaArch(meant) ? `Did you mean "${meant}"?` : 'Write one like "8.6", "9.0a" or "9.0+PTX".';
  return `${quote(wrong)} is not a compute capability as PyTorch spells them. ${fix}`;
};

/** Splits the items into one for each architecture, spelled as PyTorch does and without repeats. Undefined for none. */
export function spellCudaArchs(items: readonly string[]): string[] | undefined {
  const archs = items.flatMap(splitCudaArchs).flatMap((text) => parseCudaArch(text) ?? []);
  return archs.length > 0 ? [...new Set(archs.map(formatCudaArch))] : undefined;
}
