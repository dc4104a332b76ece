import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT, tempFolder } from '../support/paths';
import { run } from '../support/programs';

/** Runs the compiled app as the CDK CLI does. */
async function synth(context: object) {
  const outdir = tempFolder();
  const env = { CDK_OUTDIR: outdir, CDK_CONTEXT_JSON: JSON.stringify(context) };
  return { outdir, ...(await run(process.execPath, ['dist/bin/app.js'], { cwd: ROOT, env })) };
}

test('synthesises the quickstart as the stack GpuWheels', async () => {
  const { outdir, code, stderr } = await synth({});
  expect([code, stderr]).toEqual([0, '']);
  expect(readFileSync(join(outdir, 'GpuWheels.template.json'), 'utf8')).toContain('The Plan step of quickstart');
});

test('prints every mistake of a bad file, and no stack trace', async () => {
  const folder = tempFolder({ 'bad.yaml': 'name: bad\ntests:\n  unit:\n    comand: x\n    source: none\n' });
  const { code, stderr } = await synth({ pipeline: join(folder, 'bad.yaml') });
  expect(code).toBe(2);
  expect(stderr).toMatch(/bad\.yaml:4: .*Did you mean "command"\?/);
  expect(stderr).toMatch(/bad\.yaml:5: .*"none"/);
  expect(stderr).not.toMatch(/^\s+at /m);
});
