// Finds and reads pytest's configuration by pytest's own rules.
import { dirname, join, relative } from 'node:path';
import { ProjectFiles, shellWords } from './project-files';

export interface PytestConfig {
  /** The path of the file, from the project's folder. Undefined if the project has no configuration. */
  readonly file?: string;
  /** The value of a setting that is a list of words, such as `testpaths`. Undefined if it is not set. */
  words(setting: string): string[] | undefined;
  /** Whether `addopts` has this option. */
  hasOption(option: RegExp): boolean;
  /** The values that `addopts` gives to this option. */
  optionValues(option: string): string[];
}

type Settings = Readonly<Record<string, unknown>>;
type Loader = (files: ProjectFiles, name: string) => unknown;

// A file that is named after pytest is its configuration even if it is empty.
const ownToml: Loader = (files, name) => files.toml(name).pytest ?? {};
const ownIni: Loader = (files, name) => files.section(name, 'pytest') ?? {};

/** In the order in which pytest tries them. Each gives undefined if its file does not configure pytest. */
const LOADERS: Readonly<Record<string, Loader>> = {
  'pytest.toml': ownToml,
  '.pytest.toml': ownToml,
  'pytest.ini': ownIni,
  '.pytest.ini': ownIni,
  'pyproject.toml': (files) => files.at('tool.pytest.ini_options') ?? files.at('tool.pytest'),
  'tox.ini': (files, name) => files.section(name, 'pytest'),
  'setup.cfg': (files, name) => files.section(name, 'tool:pytest'),
};

/** `top` is the top of the source. A job has nothing from further up. */
export function readPytestConfig(files: ProjectFiles, top: string): PytestConfig {
  const found = locate(files, top);
  const file = found && relative(files.folder, found.path);
  const words = (setting: string): string[] | undefined => {
    // pytest heeds `testpaths` only when it is started in the folder of its configuration.
    const value = setting === 'testpaths' && file?.startsWith('../') ? undefined : found?.settings[setting];
    if (value === undefined) return undefined;
    return Array.isArray(value) ? value.map(String) : shellWords(String(value));
  };
  const options = (words('addopts') ?? []).flatMap((each) => /^(--[\w-]+)=(.*)/s.exec(each)?.slice(1) ?? each);
  return {
    file,
    words,
    hasOption: (option) => options.some((each) => option.test(each)),
    optionValues: (option) => options.filter((_, index) => options[index - 1] === option),
  };
}

function locate(files: ProjectFiles, top: string): { path: string; settings: Settings } | undefined {
  for (const [name, load] of Object.entries(LOADERS)) {
    const settings = files.has(name) ? load(files, name) : undefined;
    if (settings) return { path: join(files.folder, name), settings: Object(settings) };
  }
  return relative(top, files.folder) === '' ? undefined : locate(new ProjectFiles(dirname(files.folder)), top);
}
