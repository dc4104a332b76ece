import { join } from 'node:path';
import { parse } from 'yaml';
import { pipelineFile } from '../../lib/cli/init/pipeline-file';
import { readPythonProject } from '../../lib/cli/init/python-project';
import { validatePipeline } from '../../lib/config';
import { tempFolder } from '../support/paths';

export const named = (name: string, rest = '') => ({
  'pyproject.toml': `[project]\nname = "${name}"\nversion = "1.0"\n${rest}`,
});

/** The pipeline written for these files, which must be valid and draw no warning. */
export function pipelineFor(files: Record<string, string>, module?: string, folder = '.') {
  const text = pipelineFile(readPythonProject(join(tempFolder(files), folder), module));
  expect(validatePipeline(text).diagnostics).toEqual([]);
  return parse(text);
}
