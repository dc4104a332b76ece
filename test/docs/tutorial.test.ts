// Runs the shell blocks of the tutorial in their order. An emulator stands in for AWS, and no GPU is at hand.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { programs } from '../runner/jobs';
import { cdkIn, GPU_QUOTA, useEmulator } from '../support/emulator';
import { ROOT, tempFolder } from '../support/paths';
import { CLI, gpuWheels, start } from '../support/programs';
import { FENCE, read } from './pages';

const tools = programs({
  'gpu-wheels': `exec "${process.execPath}" "${CLI}" "$@"`,
  'nvidia-smi': 'exit 9',
  // test/package installs the real tarball. Here the app has links to this checkout.
  npm: '[ "$1" = install ]',
  // Nobody is there to approve of the stack's roles.
  npx: `[ "$2" = deploy ] && set -- "$@" --require-approval never
    exec "${ROOT}"/node_modules/.bin/"$@" --no-notices`,
});
const env = { CLONE: ROOT, PATH: `${tools}:${process.env.PATH}` };
const emulator = useEmulator({ ...process.env, ...env });

const blocks = [...read('docs/tutorial.md').matchAll(FENCE)]
  .filter((match) => match[2] === 'sh')
  .map((match) => match[3]);

/** Each call starts the next block, in the folder where the last one ended. */
function reader() {
  const place = join(tempFolder(), 'place');
  writeFileSync(place, tempFolder());
  const unread = [...blocks];
  const folder = () => readFileSync(place, 'utf8').trim();
  const begin = () =>
    start('bash', ['-ec', `trap 'pwd > "${place}"; kill $(jobs -p) 2>/dev/null || :' EXIT\n${unread.shift()}`], {
      cwd: folder(),
      env,
    });
  async function next() {
    const { code, stdout, stderr } = await begin().ended;
    if (code !== 0) throw new Error(`Block ${blocks.length - unread.length} failed.\n${stdout}\n${stderr}`);
    return stdout;
  }
  return { begin, next, folder, unread };
}

test('the tutorial takes a CUDA project to an installed wheel, here and through a stack', async () => {
  emulator.quotas = { [GPU_QUOTA]: 2 };
  const { begin, next, folder, unread } = reader();

  await next();
  expect(await next()).toMatch(/wheel +passed.*saxpy_demo-.*manylinux[\s\S]*gpu +test +passed.*2 passed, 3 skipped/);
  expect(await next()).toMatch(/wheel +cached[\s\S]*test +cached/);
  expect(await next()).toMatch(/saxpy\/_native[\s\S]*V100 +7\.0 +no[\s\S]*A10G +8\.6 +yes/);
  expect(await next()).toMatch(/^\d+ GPUs$/m);

  cdkIn(join(folder(), 'cdk-app'));
  await next();
  expect((await begin().ended).stdout).toMatch(/wheel +passed[\s\S]*gpu +test +failed/);

  // The test found no GPU, so the run rightly withheld its wheel. Put it where a pass would have.
  const onStack = ['--stack', 'SaxpyDemoWheels', '--json'];
  const json = async (...args: string[]) =>
    JSON.parse((await gpuWheels([...args, ...onStack], { cwd: folder() })).stdout);
  expect((await json('status')).jobs.at(-1)).toMatchObject({ failure: 'no-gpu' });
  const { wheels } = await json('download', '--wheels');
  const [nightly] = /s3:\/\/[\w-]*nightly[\w-]*/.exec(readFileSync(join(folder(), 'outputs.json'), 'utf8'))!;
  const [wheel] = readdirSync(join(folder(), wheels));
  await gpuWheels(['publish', join(folder(), wheels, wheel), '--to', nightly]);

  expect(await next()).toContain(`Successfully installed saxpy-demo-${wheel.split('-')[1]}`);
  expect(unread).toEqual([]);
  expect(emulator.calls().filter(({ allowed }) => !allowed)).toEqual([]);
}, 1_200_000);
