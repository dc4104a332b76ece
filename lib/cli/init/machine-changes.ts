// cibuildwheel runs a project's commands as root in a container that it throws away, so they install packages and write
// to system folders freely. A job with no image runs on the user's own machine, and must not be given those.
import { posix } from 'node:path';
import type { ProjectFiles } from './project-files';

const SYSTEM_PROGRAMS = [
  ...['yum', 'dnf', 'microdnf', 'rpm', 'apt', 'apt-get', 'aptitude', 'dpkg', 'apk', 'zypper', 'pacman', 'emerge'],
  ...['yum-config-manager', 'yum-builddep', 'add-apt-repository', 'apt-key', 'manylinux_pkg_install'],
  ...['brew', 'snap', 'flatpak', 'nix-env', 'conda', 'mamba', 'micromamba', 'pipx', 'rustup', 'rustup-init'],
  ...['sudo', 'doas', 'su', 'pkexec', 'ldconfig', 'update-alternatives', 'systemctl', 'sysctl', 'useradd', 'mount'],
];
const SIGNS = [
  new RegExp(`(?<![\\w.-])(?:${SYSTEM_PROGRAMS.join('|')})(?![\\w./-])`),
  // A system folder. A folder of headers is as a rule only read, and the path of a shell only run.
  /(?<![\w.})/*~-])\/(?:usr|opt|etc|var|lib|lib64|s?bin|root|home|host|srv|mnt|boot|project|output)\b(?!(?:\/local)?\/include\b|(?:\/bin)?\/(?:env|(?:ba)?sh)\b)/,
  // Anything made or removed at the top of the file system.
  /(?:\b(?:mkdir|cp|mv|ln|rm|touch|tee|cd|tar|unzip|git|curl|wget)\b[^\n;&|]*\s|>\s*|(?:prefix|dir|root)=)["']?\/(?!dev\/|tmp\b)/im,
  // An installation, which goes to a system folder unless it is told otherwise.
  /(?:\b(?:g?make|ninja|meson|cargo|gem|go|npm|b2|vcpkg|uv tool)\b|\$\(MAKE\))[^\n;&|]*\sinstall\b|\bcmake\b[^\n;&|]*[\s-]install\b/,
  /--(?:break-system-packages|user|system|global)\b/,
  // A script that is downloaded, and so cannot be read here.
  /\|\s*(?:\w*sh|python[\d.]*|perl)\b|(?:<\(|\$\(|`)\s*(?:curl|wget)\b/,
];
/** An interpreter with its options, and the module or the file that it runs. With `-c` it runs neither. */
const INTERPRETED =
  /(?<![\w.-])(?:(?:ba|da|z)?sh|source|python[\d.]*|perl)[ \t]+(?:-(?:[WX]|\w*o)[ \t]+\S+[ \t]+|-[\w-]*[^\scm][ \t]+)*(?:-\w*m[ \t]+(?<module>[\w.]+)|(?<path>[^\s;&|)<-][^\s;&|]*))/g;
/** A command that begins with the path of a file, or reads one with a dot. */
const RUN_BY_PATH =
  /(?:^|[;&|(`]|\bthen|\bdo)[ \t]*(?:\w+=\S*[ \t]+)*(?:\.[ \t]+|(?=[\w."${}-]+\/))(?<path>[^\s;&|]+)/gm;
/** What ties the commands of a script together, so that none of them can be taken without the others. */
const COMPOUND = /\b(?:cd|pushd|if|for|while|case)\s|[(){}]|<<|\\$|\|\||^\s*\w+=\S*\s*$|^[^"]*"[^"]*$|^[^']*'[^']*$/;

/** Whether a command may change the machine, itself or through a script. A script that cannot be read may. */
export function changesMachine(
  files: ProjectFiles,
  command: string,
  seen = new Set<string>(),
  isShell = true,
): boolean {
  const code = command.replace(/^([^"'\n]*\s)?#.*/gm, '$1').replace(/\\\r?\n/g, ' ');
  // Python passes a command as a list of strings.
  const words = isShell ? code : code.replace(/["'],\s*["']/g, ' ');
  if (SIGNS.some((sign) => sign.test(words))) return true;
  return [...(isShell ? scriptsRunBy(files, code) : []), ...scriptsNamedBy(files, code)].some((path) => {
    if (path === undefined) return true;
    if (seen.has(path)) return false;
    seen.add(path);
    // Nearly every Makefile can install, but does so only if it is asked to.
    const text = files.read(path).replace(/^(?:un)?install\b.*:.*(?:\r?\n\t.*)*/gm, '');
    return changesMachine(files, text, seen, !/\.py$|Makefile$/.test(path));
  });
}

/** Sorts lines of shell into those that a job with no image may run, and the rest. */
export function withoutMachineChanges(
  files: ProjectFiles,
  lines: readonly string[],
): { kept: string[]; withheld: string[] } {
  const sorted = lines.flatMap((line) => {
    // A variable may name a system folder. Only a command in its value can do harm.
    const isPlainExport = /^export \w+=(?:"[^"`]*"|'[^']*'|[^\s;&|`]*)$/.test(line) && !line.includes('$(');
    if (isPlainExport || !changesMachine(files, line)) return { line, isSafe: true };
    const commands = line
      .split(/&&|;|\n/)
      .map((each) => each.trim())
      .filter(Boolean);
    if (commands.some((each) => COMPOUND.test(each))) return { line, isSafe: false };
    return commands.map((each) => ({ line: each, isSafe: !changesMachine(files, each) }));
  });
  const those = (safe: boolean): string[] => sorted.filter(({ isSafe }) => isSafe === safe).map(({ line }) => line);
  return { kept: those(true), withheld: those(false) };
}

/** The project's files that a shell script runs, with undefined for each that the project lacks. */
function scriptsRunBy(files: ProjectFiles, code: string): (string | undefined)[] {
  const run = [...code.matchAll(INTERPRETED), ...code.matchAll(RUN_BY_PATH)].flatMap(
    ({ groups }): (string | undefined)[] => {
      const { module, path: written = '' } = groups ?? {};
      if (module) return [`${module.replaceAll('.', '/')}.py`].filter((path) => files.has(path));
      const found = filesNamed(files, written);
      return found.length > 0 ? found : [undefined];
    },
  );
  return [...run, ...(/\bg?make\b/.test(code) && files.has('Makefile') ? ['Makefile'] : [])];
}

/** The project's shell scripts that a program names, whichever way it may run them. */
function scriptsNamedBy(files: ProjectFiles, code: string): string[] {
  return (code.match(/[\w./-]+\.(?:ba)?sh\b/g) ?? []).flatMap((path) => filesNamed(files, path));
}

/** A script's folder is often in a variable, so where the path leads nowhere, any file of that name may be meant. */
function filesNamed(files: ProjectFiles, written: string): string[] {
  const path = posix.normalize(written.replace(/["'`]|\)+$/g, ''));
  const all = files.list();
  return all.includes(path) ? [path] : all.filter((each) => posix.basename(each) === posix.basename(path));
}
