import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import recommendedFlags from 'aws-cdk-lib/recommended-feature-flags.json';
import cdkJson from '../../cdk.json';
import { ROOT, tempFolder } from '../support/paths';
import { run } from '../support/programs';

/** Runs the compiled app as the CDK CLI does. */
async function synth(context: object) {
  const outdir = tempFolder();
  const env = {
    CDK_OUTDIR: outdir,
    CDK_CONTEXT_JSON: JSON.stringify({ ...cdkJson.context, ...context }),
    CDK_VALIDATION: undefined,
  };
  return { outdir, ...(await run(process.execPath, ['dist/bin/app.js'], { cwd: ROOT, env })) };
}

test('synthesises the quickstart as the stack GpuWheels', async () => {
  const { outdir, code, stderr } = await synth({});
  expect([code, stderr]).toEqual([0, '']);
  const template = readFileSync(join(outdir, 'GpuWheels.template.json'), 'utf8');
  expect(template).toContain('The Plan step of quickstart');
  const retained = Object.entries<any>(JSON.parse(template).Resources).filter(([, r]) => r.DeletionPolicy === 'Retain');
  // A change of an id or of a name would replace what a deployed stack holds.
  expect(retained.map(([id, { Properties }]) => Properties.BucketName ?? Properties.LogGroupName ?? id).sort()).toEqual(
    [
      'PipelineBuildsLogsD6AD664D',
      'PipelineChannelsnightlyBucket5822DA0B',
      'PipelineChannelsstableBucket691F5B33',
      'PipelineStepsLogs93CE3601',
      'PipelineWork06930A96',
    ],
  );
});

test('cdk.json sets every feature flag, or the CDK CLI would warn of those that it lacks', () => {
  expect(Object.keys(recommendedFlags).filter((flag) => !(flag in cdkJson.context))).toEqual([]);
});

test('prints every mistake of a bad file, and no stack trace', async () => {
  const folder = tempFolder({ 'bad.yaml': 'name: bad\ntests:\n  unit:\n    comand: x\n    source: none\n' });
  const { code, stderr } = await synth({ pipeline: join(folder, 'bad.yaml') });
  expect(code).toBe(2);
  expect(stderr).toMatch(/bad\.yaml:4: .*Did you mean "command"\?/);
  expect(stderr).toMatch(/bad\.yaml:5: .*"none"/);
  expect(stderr).not.toMatch(/^\s+at /m);
});
