import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseDocument } from 'yaml';
import { type Machine, machineOf } from '../../lib/config/machine';

/** Writes the smoke test's pipeline into `folder`, with its GPU test on `compute`. */
export function writePipeline(folder: string, compute: string, spot = false): { file: string; machine: Machine } {
  const machine = machineOf({ compute, spot });
  if (!machine.gpus) {
    throw new Error(
      `--compute takes gpu-small, gpu-large or an EC2 instance type with GPUs, such as g6.xlarge. "${compute}" is none of those.`,
    );
  }
  const isOnBatch = machine.backend === 'batch';
  if (spot && !isOnBatch) throw new Error('--spot needs an EC2 instance type. Add --compute g6.xlarge, for example.');
  const pipeline = parseDocument(readFileSync(join(__dirname, 'pipeline.yaml'), 'utf8'));
  pipeline.setIn(['sources', 'code', 'path'], join(__dirname, 'project'));
  pipeline.setIn(['tests', 'gpu', 'compute'], compute);
  if (spot) pipeline.setIn(['tests', 'gpu', 'spot'], true);
  if (isOnBatch) pipeline.setIn(['tests', 'bare', 'compute'], compute);
  else pipeline.setIn(['tests', 'bare', 'command'], 'python -m pytest test_machine.py::test_openssl');
  const file = join(folder, 'pipeline.yaml');
  writeFileSync(file, String(pipeline));
  return { file, machine };
}
