// Reads `[tool.cibuildwheel]` as cibuildwheel would for manylinux on x86-64.
import { globMatcher } from '../../base/globs';
import { withoutMachineChanges } from './machine-changes';
import { type ProjectFiles, shellWords } from './project-files';

export interface Cibuildwheel {
  readonly image: string;
  /** Whether the image is a plain manylinux one, which has no CUDA toolkit. */
  readonly isPlainImage: boolean;
  /** Whether `build` and `skip` select this version of CPython. */
  builds(python: string): boolean;
  readonly build: Preparation;
  /** The build's `setup` for a job with no image, and the commands that such a job must not run. */
  readonly setupOnMachine: { readonly kept: readonly string[]; readonly withheld: readonly string[] };
  readonly configSettings: readonly string[];
  readonly isolation: boolean;
  /** Undefined where the project has turned the repair off. */
  readonly repair?: { readonly exclude: readonly string[]; readonly platform?: string };
  readonly test: Preparation & {
    readonly command: readonly string[];
    readonly requirements: readonly string[];
    readonly extras: readonly string[];
    readonly groups: readonly string[];
  };
  /** The options that bear on the builds for these versions of CPython, and that have not been carried over. */
  leftOut(pythons: readonly string[]): string[];
}

interface Preparation {
  readonly env: Readonly<Record<string, string>>;
  /** Lines of shell. */
  readonly setup: readonly string[];
}

const LEFT_OUT = ['archs', 'environment-pass', 'container-engine', 'dependency-versions'];
const ASSIGNMENT = /(\w+)=((?:"(?:\\.|[^"\\])*"|'[^']*'|\$\([^)]*\)|[^\s"'])*)/g;

export function readCibuildwheel(files: ProjectFiles): Cibuildwheel | undefined {
  if (!files.at('tool.cibuildwheel')) return undefined;
  const option = (name: string): unknown =>
    files.at(`tool.cibuildwheel.linux.${name}`) ?? files.at(`tool.cibuildwheel.${name}`);
  const list = (name: string): string[] => [option(name)].flat().filter((item) => typeof item === 'string');
  const words = (name: string, separator = /\s+/): string[] =>
    typeof option(name) === 'string' ? list(name).join().split(separator).filter(Boolean) : list(name);
  const script = (...names: string[]): string[] =>
    names
      // The lines of one option stay together, since a later one may rely on the folder that an earlier one entered.
      .map((name) => list(name).join('\n'))
      .map((line) => line.replace(/\{(?:project|package)\}/g, '.').trim())
      .filter(Boolean);
  const preparation = (environment: string, ...scripts: string[]): Preparation => {
    const { env, setup } = variablesOf(option(environment));
    return { env, setup: [...setup, ...script(...scripts)] };
  };
  const overridden = [files.at('tool.cibuildwheel.overrides')].flat().flatMap((each) => Object(each).select ?? []);

  const [image = 'manylinux_2_28'] = list('manylinux-x86_64-image');
  const [, policy, cuda] = /^(manylinux\w+?)(_cuda\w+)?$/.exec(image) ?? [];
  const repair = list('repair-wheel-command').join(' ');
  const flagValues = (flag: string): string[] =>
    Array.from(repair.matchAll(new RegExp(`${flag}[= ]+["']?([\\w.*+-]+)`, 'g')), ([, value = '']) => value);
  const isOwnRepair = repair !== '' && !/^(?:\w+=\S+ +)*auditwheel repair [^&;|]*$/.test(repair);
  const build = preparation('environment', 'before-all', 'before-build');
  return {
    image: policy ? `quay.io/${cuda ? 'manylinux_cuda' : 'pypa'}/${policy}_x86_64${cuda ?? ''}` : image,
    isPlainImage: policy ? !cuda : image.startsWith('quay.io/pypa/'),
    builds: (python) =>
      (list('build').length === 0 || selects(list('build'), python)) && !selects(list('skip'), python),
    build,
    setupOnMachine: withoutMachineChanges(files, build.setup),
    configSettings: settingsOf(option('config-settings')),
    isolation: !/--no-(?:build-)?isolation/.test(JSON.stringify(option('build-frontend') ?? '')),
    repair:
      option('repair-wheel-command') === ''
        ? undefined
        : { exclude: flagValues('--exclude'), platform: flagValues('--plat')[0] },
    test: {
      ...preparation('test-environment', 'before-test'),
      command: script('test-command'),
      requirements: words('test-requires'),
      extras: words('test-extras', /[\s,]+/),
      groups: words('test-groups'),
    },
    leftOut: (pythons) => [
      ...(pythons.some((python) => selects(overridden, python)) ? ['overrides'] : []),
      ...(pythons.some((python) => selects(list('test-skip'), python)) ? ['test-skip'] : []),
      ...LEFT_OUT.filter((name) => option(name) !== undefined),
      ...(isOwnRepair ? ['repair-wheel-command'] : []),
    ],
  };
}

function selects(selectors: readonly unknown[], python: string): boolean {
  const globs = selectors.join(' ').split(/\s+/).filter(Boolean);
  return globMatcher(globs)(`cp${python.replace('.', '')}-manylinux_x86_64`);
}

/**
 * cibuildwheel lets the shell expand a variable's value, and a job's `env` does not. So if any value needs expanding,
 * all the variables become `export` lines in `setup`.
 */
function variablesOf(given: unknown): Preparation {
  const quoted = (value: unknown): string => `"${String(value).replaceAll('"', '\\"')}"`;
  const written =
    typeof given === 'string'
      ? Array.from(given.matchAll(ASSIGNMENT), ([, name = '', value = '']) => ({ name, value }))
      : Object.entries(Object(given)).map(([name, value]) => ({ name, value: quoted(value) }));
  const plain = written.map(({ name, value }) => [name, /^(["']?)([^$`\\"']*)\1$/.exec(value)?.[2]]);
  if (plain.every(([, value]) => value !== undefined)) return { env: Object.fromEntries(plain), setup: [] };
  // `setup` runs under `set -u`, and such a value often extends a variable that may not be set.
  const exports = written.map(({ name, value }) => `export ${name}=${value}`);
  return { env: {}, setup: ['set +u', ...exports] };
}

function settingsOf(given: unknown): string[] {
  if (typeof given === 'string') return shellWords(given);
  return Object.entries(Object(given)).flatMap(([name, values]) => [values].flat().map((value) => `${name}=${value}`));
}
