// Each check gives what is wrong with a value and how to fix it, or undefined.

import { quote } from '../base/quote';
import { indexNameProblem } from '../channel/index-name';
import { MAX_TIMEOUT_MINUTES } from './limits';
import { computeProblem } from './machine';

export type Format = (text: string) => string | undefined;

const like =
  (pattern: RegExp, wanted: string): Format =>
  (text) =>
    text.length <= 2000 && pattern.test(text) ? undefined : `${quote(text)} is not ${wanted}.`;

const TIMEOUT = /^(?:(\d+(?:\.\d+)?)h)? ?(?:(\d+(?:\.\d+)?)m)? ?(?:(\d+)s)?$/i;

/** 0 for text that is not a duration. */
export function timeoutSeconds(text: string): number {
  const [, hours = 0, minutes = 0, seconds = 0] = TIMEOUT.exec(text) ?? [];
  return Math.round(Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds));
}

const timeout: Format = (text) => {
  const seconds = timeoutSeconds(text);
  if (seconds === 0) return `${quote(text)} is not a timeout. Give a number and its unit, such as 45s, 90m or 3h.`;
  if (seconds <= MAX_TIMEOUT_MINUTES * 60) return undefined;
  return `${quote(text)} is longer than CodeBuild allows. Give at most ${MAX_TIMEOUT_MINUTES}m, or split the job.`;
};

const requirement: Format = (text) => {
  // The text is not shown.
  if (/:\/\/[^\s/@:]*:[^\s/@$]+@/.test(text)) return 'The requirement holds a password. Give it through "secrets".';
  if (/^\s*-/.test(text)) return `pip would read ${quote(text)} as an option. Run "pip install" with it in "setup".`;
  if (/^\s*(?:[<>=!]|~=)/.test(text)) return `${quote(text)} names no project. Quote a requirement that holds a comma.`;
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

/** Also for a ref that is given when a run starts. */
export const refProblem: Format = (ref) =>
  /^$|^[-+/]|[\p{Cc} ~^:?*[\\]|\.\.|@\{|\/$/u.test(ref)
    ? `${quote(ref)} is not a git ref. Give a branch, a tag or a commit, such as main or v1.2.0.`
    : undefined;

const importName = like(/^[\p{L}_][\p{L}\p{N}_]*(\.[\p{L}_][\p{L}\p{N}_]*)*$/u, 'a name to import, such as flash_attn');
const packageName = (wanted: string): Format => like(/^[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?$/, wanted);

/** The format of each key of a job that has one; for a list or a mapping, that of its members. */
export const JOB_FORMATS: Readonly<Record<string, Format>> = {
  compute: computeProblem,
  image: like(
    /^([A-Za-z0-9][A-Za-z0-9.-]*(:\d+)?\/)?[a-z0-9][a-z0-9._-]*(\/[a-z0-9][a-z0-9._-]*)*(:\w[\w.-]{0,127})?(@sha256:[0-9a-f]{64})?$/,
    'an image, such as nvcr.io/nvidia/pytorch:25.01-py3',
  ),
  shmSize: like(/^[1-9]\d*([kmg]b?|b)$/i, 'a size with its unit, such as 512m or 8g'),
  python: like(/^([a-z]+[@-]?)?\d+(\.\d+){0,2}((a|b|rc)\d+)?t?$/, 'a Python version, such as 3.12'),
  install: requirement,
  secrets: secretName,
  gpuDevices: like(/^(\d+(:\d+)?|(GPU|MIG)-[\w/-]+)$/, 'the index or the UUID of a GPU, such as 0'),
  timeout,
  artifacts: innerPath,
  cacheDirs: like(/^\P{Cc}+$/u, 'a folder, such as ~/.cache/ccache'),
  module: importName,
  project: packageName('the name of a distribution, such as flash-attn'),
  index: indexNameProblem,
  framework: importName,
  extras: packageName('the name of an extra, such as test'),
};
