import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT, tempFolder } from '../support/paths';
import { gpuWheels } from '../support/programs';

/** A copy of an example in which only the addresses of repositories and images differ. pip sees `wheelhouse` alone. */
export function copyExample(name: string, standIns: Record<string, string>, wheelhouse: string) {
  const folder = tempFolder();
  cpSync(join(ROOT, 'examples', name), folder, { recursive: true, filter: (path) => !path.endsWith('.gpu-wheels') });
  const file = join(folder, 'pipeline.yaml');
  const text = readFileSync(file, 'utf8').replace(/(?<=\b(?:url|image): )[^\s,$]+/g, (address) => {
    const standIn = Object.entries(standIns).find(([part]) => address.includes(part))?.[1];
    if (!standIn) throw new Error(`The example names ${address}, which has no stand-in.`);
    return standIn;
  });
  writeFileSync(file, text);

  const cli = async (...args: string[]) => {
    const env = { PIP_NO_INDEX: '1', PIP_FIND_LINKS: wheelhouse };
    const { code, stdout, stderr } = await gpuWheels([...args, '--json'], { cwd: folder, env });
    if (code !== 0) throw new Error(`gpu-wheels ${args.join(' ')} exited with ${code}\n${stderr}\n${stdout}`);
    return JSON.parse(stdout);
  };
  return { folder, cli, run: (...flags: string[]) => cli('run', 'pipeline.yaml', '--cpu', ...flags) };
}

export const statuses = (run: { jobs: { id: string; status: string }[] }) =>
  Object.fromEntries(run.jobs.map(({ id, status }) => [id, status]));
