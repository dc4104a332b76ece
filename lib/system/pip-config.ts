// Where pip would look for packages on this machine. `pip config list` is not used: a machine whose jobs all have an
// image may have no pip, and starting it would add almost half a second to every job.
import { existsSync, readFileSync } from 'node:fs';
import { devNull, homedir } from 'node:os';
import { delimiter, join, resolve } from 'node:path';
import { unescape as unquote } from 'node:querystring';
import { InputError } from '../base/errors';

const PYPI = 'https://pypi.org/simple';

/** The options that say where packages come from and how to get there. */
const OPTIONS = [
  'index-url',
  'extra-index-url',
  'no-index',
  'find-links',
  'trusted-host',
  'cert',
  'client-cert',
  'proxy',
  'timeout',
  'retries',
] as const;
type Option = (typeof OPTIONS)[number];
const ALIASES = new Map([
  ['default-timeout', 'timeout'],
  ['pypi-url', 'index-url'],
]);

export interface PipSettings {
  /** The main index, then the extra ones, with any credentials. None under `no-index`. */
  readonly indexUrls: readonly string[];
  /** URLs and absolute paths. */
  readonly findLinks: readonly string[];
  readonly trustedHosts: readonly string[];
  /** The absolute path of a bundle of certificate authorities. */
  readonly cert?: string;
  readonly clientCert?: string;
  readonly proxy?: string;
  readonly timeoutSeconds?: number;
  readonly retries?: number;
  /** Whichever of these the user has set, as `PIP_*` variables. */
  readonly env: Readonly<Record<string, string>>;
}

/** Reads pip's configuration files and variables, in pip's order. `mask` gets the passwords in them. */
export function pipSettings(env: NodeJS.ProcessEnv, mask: (secret: string) => void): PipSettings {
  const values = configuredValues(env);
  const absolute = (path: string): string => resolve(path.replace(/^~(?=\/|$)/, () => homeOf(env)));
  const change = (option: Option, to: (value: string) => string): void => {
    const value = values.get(option);
    if (value) values.set(option, to(value));
  };
  change('cert', absolute);
  change('client-cert', absolute);
  change('find-links', (places) => places.replace(/\S+/g, (place) => (/^\w+:/.test(place) ? place : absolute(place))));

  for (const value of values.values()) for (const secret of passwordsIn(value)) mask(secret);
  const list = (option: Option): string[] => values.get(option)?.split(' ') ?? [];
  const number = (option: Option): number | undefined => {
    const value = Number(values.get(option));
    return value >= 0 ? value : undefined;
  };
  const noIndex = /^(1|y|yes|t|true|on)$/i.test(values.get('no-index') ?? '');
  return {
    indexUrls: noIndex ? [] : [values.get('index-url') ?? PYPI, ...list('extra-index-url')],
    findLinks: list('find-links'),
    trustedHosts: list('trusted-host'),
    cert: values.get('cert'),
    clientCert: values.get('client-cert'),
    proxy: values.get('proxy'),
    timeoutSeconds: number('timeout'),
    retries: number('retries'),
    env: Object.fromEntries(
      [...values].map(([option, value]) => [`PIP_${option.toUpperCase().replaceAll('-', '_')}`, value]),
    ),
  };
}

function configuredValues(env: NodeJS.ProcessEnv): Map<Option, string> {
  const fromFiles = configFiles(env).filter(existsSync).flatMap(readConfigFile);
  const fromVariables = Object.entries(env)
    .filter(([name]) => name.startsWith('PIP_'))
    .map(([name, value = '']) => ({ key: name.slice('PIP_'.length), value }));
  const inSection = (name: string): Setting[] => fromFiles.filter(({ section }) => section === name);

  // An empty value cancels what an earlier file set in the same section, but not what another section sets.
  const layers = [inSection('global'), inSection('install'), fromVariables].map(knownOptions);
  return new Map(layers.flatMap((layer) => [...layer].filter(([, value]) => value !== '')));
}

function knownOptions(settings: readonly Setting[]): Map<Option, string> {
  const values = new Map<Option, string>();
  for (const { key, value } of settings) {
    const name = key.toLowerCase().replaceAll('_', '-').replace(/^--/, '');
    const option = OPTIONS.find((known) => known === (ALIASES.get(name) ?? name));
    if (option) values.set(option, value.trim().replace(/\s+/g, ' '));
  }
  return values;
}

/** A later file overrides an earlier one. */
function configFiles(env: NodeJS.ProcessEnv): string[] {
  const named = env.PIP_CONFIG_FILE;
  if (named === devNull) return [];
  const home = homeOf(env);
  const mac = (root: string): string[] =>
    process.platform === 'darwin' ? [join(root, 'Library', 'Application Support', 'pip')] : [];
  const shared = (env.XDG_CONFIG_DIRS || '/etc/xdg').split(delimiter).map((folder) => join(folder, 'pip'));
  const own = [join(home, '.pip'), join(env.XDG_CONFIG_HOME || join(home, '.config'), 'pip'), ...mac(home)];
  const site = env.VIRTUAL_ENV || env.CONDA_PREFIX;
  const folders = [...shared, '/etc', ...mac('/'), ...(named && existsSync(named) ? [] : own), ...(site ? [site] : [])];
  return [...folders.map((folder) => join(folder, 'pip.conf')), ...(named ? [named] : [])];
}

interface Setting {
  readonly section?: string;
  readonly key: string;
  value: string;
}

/** The dialect of Python's configparser, whose `key: value` and continuation lines the `ini` package does not know. */
function readConfigFile(file: string): Setting[] {
  const settings: Setting[] = [];
  let section: string | undefined;
  let open: { setting: Setting; indent: number } | undefined;
  const lines = new TextDecoder().decode(readFileSync(file)).split(/\r\n?|\n/);
  for (const [index, line] of lines.entries()) {
    const text = line.trim();
    if (text === '' || /^[#;]/.test(text)) continue;
    const indent = line.search(/\S/);
    const heading = /^\[(.+)\]/.exec(text)?.[1];
    const [, key, value = ''] = /^([^=:]+?)\s*[=:](.*)$/.exec(text) ?? [];
    if (open && indent > open.indent) {
      open.setting.value += ` ${text}`;
    } else if (heading) {
      section = heading;
      open = undefined;
    } else if (key && section) {
      open = { setting: { section, key, value }, indent };
      settings.push(open.setting);
    } else {
      const expected = section ? 'key = value' : 'a heading such as [global]';
      throw new InputError(`pip's configuration is not valid: ${file}:${index + 1} should be ${expected}.`);
    }
  }
  return settings;
}

/** The passwords in any URLs in a text. A long user name with no password is taken for a token. */
export function passwordsIn(value: string): string[] {
  const logins = [...value.matchAll(/\/\/([^\s/:]*)(?::([^\s/]*))?@/g)];
  return logins
    .flatMap(([, user = '', password]) => password || (user.length > 15 ? user : []))
    .flatMap((secret) => [secret, unquote(secret)]);
}

/** The home folder of whoever started the runner. */
export function homeOf(env: NodeJS.ProcessEnv): string {
  return env.HOME || homedir();
}
