import { readdirSync } from 'node:fs';
import { pythonTool, tempFolder } from './paths';
import { run } from './programs';

/** Installs with real pip or uv, from the given indexes alone. `installed` holds `name-version` for each project. */
export async function install(tool: 'pip' | 'uv', args: string[]) {
  const target = tempFolder();
  const command =
    tool === 'pip'
      ? ['install', '--isolated', '--disable-pip-version-check', '--no-input', '--retries', '0']
      : ['pip', 'install', '--no-config', '--python', pythonTool('python')];
  const settings = Object.keys(process.env).filter((name) => /^(PIP|UV)_|_PROXY$/i.test(name));
  const env = { ...Object.fromEntries(settings.map((name) => [name, undefined])), PIP_CONFIG_FILE: '/dev/null' };
  const result = await run(pythonTool(tool), [...command, '--no-cache-dir', '--target', target, ...args], { env });
  const installed = readdirSync(target).flatMap((name) => /^.*(?=\.dist-info$)/.exec(name) ?? []);
  return { ...result, installed: installed.sort() };
}
