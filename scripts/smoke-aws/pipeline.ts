import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseDocument } from 'yaml';
import { type Machine, machineOf } from '../../lib/config/machine';

/** Writes the smoke test's pipeline into `folder`, with its test on `compute`. */
export function writePipeline(folder: string, compute: string): { file: string; machine: Machine } {
  const machine = machineOf(compute);
  if (!machine.gpus) {
    throw new Error(
      `--compute takes gpu-small, gpu-large or an EC2 instance type with GPUs, such as g6.xlarge. "${compute}" is none of those.`,
    );
  }
  const pipeline = parseDocument(readFileSync(join(__dirname, 'pipeline.yaml'), 'utf8'));
  pipeline.setIn(['sources', 'code', 'path'], join(__dirname, 'project'));
  pipeline.setIn(['tests', 'gpu', 'compute'], compute);
  const file = join(folder, 'pipeline.yaml');
  writeFileSync(file, String(pipeline));
  return { file, machine };
}
