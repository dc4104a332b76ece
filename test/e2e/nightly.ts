import { join } from 'node:path';
import { ROOT, tempFolder } from '../support/paths';
import { CLI, gpuWheels, start } from '../support/programs';

/** A pipeline file whose jobs install from `index`, a folder, and from nowhere else. */
export function nightly(pipeline: string, index = tempFolder()) {
  const folder = tempFolder({ 'pipeline.yaml': `name: demo\n${pipeline}` });
  const env = { PIP_NO_INDEX: '1', PIP_FIND_LINKS: index, PATH: `${join(ROOT, '.venv', 'bin')}:${process.env.PATH}` };
  const options = { cwd: folder, env };
  const cli = (...args: string[]) => gpuWheels(args, options);
  return {
    folder,
    index,
    options,
    cli,
    start: (...args: string[]) => start(process.execPath, [CLI, ...args], options),
    async json(...args: string[]) {
      const { code, stdout, stderr } = await cli(...args, '--json');
      const document = JSON.parse(stdout);
      return { ...document, code, stderr, unit: document.jobs?.find(({ id }) => id === 'unit') };
    },
  };
}
