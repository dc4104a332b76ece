// released-api.json.gz is the jsii assembly of version 0.1.0, without its comments. It is never rewritten.
import { readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { ROOT, tempFolder } from '../support/paths';
import { run } from '../support/programs';

test('a program that was written against the released API still compiles, in every language of jsii', async () => {
  const released = JSON.parse(`${gunzipSync(readFileSync(join(__dirname, 'released-api.json.gz')))}`);
  // jsii-diff succeeds where it cannot load an assembly, so it has to find one break that we plant.
  released.types['cdk-gpu-wheels.WheelPipeline'].methods.push({ name: 'planted' });
  const { name, version, dependencies } = released;
  const folder = tempFolder({
    '.jsii': JSON.stringify(released),
    'package.json': JSON.stringify({ name, version, peerDependencies: dependencies, jsii: {} }),
  });
  symlinkSync(join(ROOT, 'node_modules'), join(folder, 'node_modules'));

  const { stderr } = await run(join(ROOT, 'node_modules/.bin/jsii-diff'), [folder, ROOT, '--error-on', 'all']);
  expect(stderr.match(/^(err|warn) .*/gm) ?? stderr).toEqual([expect.stringMatching(/planted: has been removed/)]);
});
