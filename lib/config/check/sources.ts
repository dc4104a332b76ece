import { quote } from '../../base/text';
import { hasExpression } from '../expressions/parse';
import type { Findings } from '../findings';
import { type Format, innerPath, refProblem, secretName } from '../formats';
import type { Description, SourceDescription } from '../schema';
import type { Source } from '../sources';
import { hasToken, type Path } from '../tree';
import { checkDistinct, keyPaths, variablePart } from './slips';

/** Variables that we set, or that would change how git, pip or uv behave. */
const TAKEN_VARIABLES =
  /^(OUTPUT|WHEELS|FIXTURES|JUNIT|GIT|GIT_COMMON|CODEBUILD_SRC|(PIP|UV)_CACHE|SSL_CERT|(SM|MATRIX|GPU_WHEELS)_.*)_DIR$/;

export function readSources({ sources = {} }: Description, findings: Findings): Map<string, Source> {
  const variableOf = (name: string): string => `${variablePart(name)}_DIR`;
  checkDistinct(keyPaths(['sources'], sources), (name) => `$${variableOf(name)}`, findings);
  const result = new Map<string, Source>();
  for (const [name, given] of Object.entries(sources)) {
    const path = ['sources', name];
    if (TAKEN_VARIABLES.test(variableOf(name))) {
      findings.error(
        path,
        'name-clash',
        `Jobs would find this source in $${variableOf(name)}, which already has another meaning. Rename the source.`,
      );
    }
    checkKeys(given, path, findings);
    checkValues(given, path, findings);
    result.set(name, sourceOf(given));
  }
  return result;
}

export function readRegistries({ registries = {} }: Description, findings: Findings): Map<string, string> {
  const secrets = Object.entries(registries).map(([host, { secret }]) => [host, secret] as const);
  for (const [host, secret] of secrets) checkText(secret, secretName, ['registries', host, 'secret'], findings);
  return new Map(secrets);
}

function sourceOf({ url, sdist, path = '', ...rest }: SourceDescription): Source {
  if (url !== undefined) return { kind: 'git', url, ...rest };
  return sdist === undefined ? { kind: 'path', path, ...rest } : { kind: 'sdist', requirement: sdist, ...rest };
}

function checkKeys(source: SourceDescription, path: Path, findings: Findings): void {
  const has = (key: keyof SourceDescription): boolean => key in source || findings.isUnusable([...path, key]);
  const kinds = (['url', 'sdist', 'path'] as const).filter(has);
  if (kinds.length === 0) findings.error(path, 'missing-key', 'Say where the source is: add "url", "sdist" or "path".');
  else if (kinds.length > 1) findings.error(path, 'conflict', `Keep one of ${kinds.map(quote).join(' and ')}.`);
  else if (!has('url')) {
    for (const key of (['ref', 'secret', 'connection'] as const).filter((key) => key in source)) {
      findings.error([...path, key], 'conflict', `Only a source with a "url" takes "${key}". Remove it.`);
    }
  }
  if (source.secret !== undefined && source.connection !== undefined) {
    findings.error(path, 'conflict', 'Keep one of "secret" and "connection".');
  } else if ((has('secret') || has('connection')) && /^(ssh:|[\w.-]+@[\w.-]+:)/.test(source.url ?? '')) {
    findings.error(
      [...path, 'url'],
      'conflict',
      '"secret" and "connection" work only over HTTPS, and this is an SSH address. Give the https:// URL.',
    );
  }
}

function checkValues(source: SourceDescription, path: Path, findings: Findings): void {
  const { url, paths = [] } = source;
  // The URL is never shown. A CDK token in the place of a password is refused too, or it would reach the template.
  if (url !== undefined && /^\s*([\w+]*https?:\/\/[^/]*|[\w+]+:\/\/[^/:]*:[^/]*)@/i.test(url)) {
    const fix = 'Remove the user name and password before the "@", and name a Secrets Manager secret in "secret".';
    findings.error([...path, 'url'], 'credentials', `The URL holds credentials, which would reach logs. ${fix}`);
  }
  for (const key of ['url', 'ref', 'secret', 'connection', 'sdist', 'path'] as const) {
    const text = source[key];
    if (text !== undefined) checkText(text, FORMATS[key], [...path, key], findings);
  }
  for (const [at, glob] of paths.entries()) checkText(glob, innerPath, [...path, 'paths', at], findings);
}

function checkText(text: string, format: Format, path: Path, findings: Findings): void {
  if (hasExpression(text)) {
    const fix = path.at(-1) === 'ref' ? 'Choose a ref for one run with --ref SOURCE=REF.' : 'Write the value itself.';
    findings.error(path, 'bad-expression', `A \${{ }} expression can be used only in a job. ${fix}`);
  } else if (!hasToken(text)) findings.check(path, format(text));
}

const FORMATS = {
  url: (url) =>
    /^$|^[-\s]|\p{Cc}|^[\w+.-]+::/u.test(url)
      ? 'git would not read this as a repository. Give an address such as https://github.com/owner/name.git.'
      : undefined,
  ref: refProblem,
  secret: secretName,
  connection: (name) => (/^\w[\w:/.-]*$/.test(name) ? undefined : 'Give the name or the ARN of a connection.'),
  sdist: (text) =>
    /^[A-Za-z0-9][\w.-]*( *(===?|[~!<>]=|[<>]) *[\w.*+!-]+( *, *(===?|[~!<>]=|[<>]) *[\w.*+!-]+)*)?$/.test(text)
      ? undefined
      : "Give the name and version of a project on pip's index, such as flash-attn==2.7.4.",
  path: (text) => (text === '' ? 'Give a folder; "." is the one that holds the pipeline file.' : undefined),
} satisfies Record<string, Format>;
