import { join } from 'node:path';
import { parse } from 'yaml';
import { notesOn } from '../../lib/cli/commands/init';
import { pipelineFile } from '../../lib/cli/init/pipeline-file';
import { readPythonProject } from '../../lib/cli/init/python-project';
import { validatePipeline } from '../../lib/config/validate';
import { tempFolder } from '../support/paths';

export const named = (name: string, rest = '') => ({
  'pyproject.toml': `[project]\nname = "${name}"\nversion = "1.0"\n${rest}`,
});

interface InitOptions {
  module?: string;
  folder?: string;
  image?: boolean;
}

/** The pipeline written for these files, which must be valid and draw no warning. */
export function pipelineFor(files: Record<string, string>, { module, folder = '.', image = true }: InitOptions = {}) {
  const text = pipelineFile(readPythonProject(join(tempFolder(files), folder), module), image);
  expect(validatePipeline(text).diagnostics).toEqual([]);
  return parse(text);
}

/** What `init` says in the terminal for these files. */
export function notesFor(files: Record<string, string>, { image = true }: InitOptions = {}) {
  return notesOn(readPythonProject(tempFolder(files)), image).join('\n');
}
