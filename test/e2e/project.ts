import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { tempFolder } from '../support/paths';
import { gpuWheels } from '../support/programs';

const PYPROJECT = `
[build-system]
requires = ["flit_core"]
build-backend = "flit_core.buildapi"
[project]
name = "demo"
version = "1.0"
description = "A project to build"
`;

// These tests mean the same on a machine that has a GPU.
const noGpu = tempFolder();
writeFileSync(join(noGpu, 'nvidia-smi'), '#!/bin/sh\necho "No devices were found"; exit 6\n', { mode: 0o755 });

/** A small project beside its pipeline file, in a folder whose name needs quoting. */
export function project(pipeline: string, files: Record<string, string> = {}) {
  const all = {
    'pipeline.yaml': pipeline,
    'demo/pyproject.toml': PYPROJECT,
    'demo/demo/__init__.py': 'ANSWER = 42\n',
    ...files,
  };
  const folder = join(
    tempFolder(Object.fromEntries(Object.entries(all).map(([path, text]) => [join("zoë's work", path), text]))),
    "zoë's work",
  );
  const cli = (...args: string[]) => gpuWheels(args, { cwd: folder, env: { PATH: `${noGpu}:${process.env.PATH}` } });
  return {
    folder,
    cli,
    async run(...flags: string[]) {
      const { code, stdout, stderr } = await cli('run', 'pipeline.yaml', '--json', ...flags);
      const run = JSON.parse(stdout);
      return { ...run, code, stderr, job: Object.fromEntries((run.jobs ?? []).map((job) => [job.id, job])) };
    },
    hasChannel: (name = 'nightly') => existsSync(join(folder, '.gpu-wheels/channels', name)),
  };
}

export const readIfThere = (path: string) => (existsSync(path) ? readFileSync(path, 'utf8').trim() : undefined);
