import { join } from 'node:path';
import { ROOT, tempFolder } from '../support/paths';
import { gpuWheels } from '../support/programs';

const cwd = tempFolder({
  'good.yaml': 'wheels: { w: { command: x, matrix: { py: [3.10, 3.11] } } }',
  'bad one.yaml': 'tests:\n  unit:\n    comand: pytest\n    source: core\n',
  'profiler.json': '{"ProfilingParameters": {"DetailedProfilingConfig": "{\\"StartStep\\": 5, }"}}',
});
const validate = (...args: string[]) => gpuWheels(['validate', ...args], { cwd });

test('a valid file exits 0, with its warnings', async () => {
  expect(await validate('good.yaml')).toEqual({
    code: 0,
    stdout: 'good.yaml is a valid pipeline: 2 jobs, 1 warning.\n',
    stderr: expect.stringMatching(/^good.yaml:1: warning: \$.wheels: No test installs/),
  });
});

test.each(['run', 'plan', 'start'])('%s shows the same warnings', async (command) => {
  const { stderr } = await gpuWheels([command, 'good.yaml', '--store=store', '--only=absent'], { cwd });
  expect(stderr).toMatch(/^good.yaml:1: warning: \$.wheels: No test installs.*\nNo job matches/);
});

test('an invalid file exits 2, with every mistake', async () => {
  const { code, stdout, stderr } = await validate('bad one.yaml', '--json');
  expect(code).toBe(2);
  expect(stderr).toMatch(/^bad one.yaml:3: error: .*Did you mean "command"\?\nbad one.yaml:4: error: .*\n$/);
  expect(JSON.parse(stdout)).toMatchObject({ valid: false, effective: null, diagnostics: [{ line: 3 }, { line: 4 }] });
});

test('a file that cannot be read exits 2, in the same shape', async () => {
  const { code, stdout } = await validate('absent.yaml', '--json');
  expect([code, JSON.parse(stdout)]).toMatchObject([2, { valid: false, diagnostics: [{ code: 'unreadable' }] }]);
});

test('another kind is recognised, unless --kind says otherwise', async () => {
  const { stdout } = await validate('profiler.json', '--json', '--context', '{"currentStep": 5}');
  expect(JSON.parse(stdout)).toMatchObject({ valid: true, effective: { detailed: { canStart: true } } });
  expect(await validate('profiler.json', '--kind', 'pipeline')).toMatchObject({ code: 2 });
});

test('the bundled handler gives the same answer', async () => {
  const { handler } = require(join(ROOT, 'dist/lambda/validate-config/index.js'));
  const text = 'wheels: { w: { command: x, matrix: { py: [3.10, 3.11] } } }';
  const { stdout } = await validate('good.yaml', '--json');
  expect(await handler(JSON.stringify({ kind: 'pipeline', text }))).toBe(stdout.trim());
});

test("a local run says which jobs ask for another processor than this computer's", async () => {
  const [own, other] = process.arch === 'arm64' ? ['arm', 'cpu'] : ['cpu', 'arm'];
  const fixtures = {
    own: { compute: `${own}-small`, command: 'x' },
    other: { compute: `${other}-large`, command: 'x' },
  };
  const folder = tempFolder({ 'pipeline.yaml': JSON.stringify({ fixtures }) });
  const said = async (...flags: string[]) => (await gpuWheels(['plan', ...flags], { cwd: folder })).stderr;
  expect(await said()).toMatch(/^Warning: The "compute" of other has an (aarch64|x86_64) processor/);
  expect(await said('--only=own')).toBe('');
});
