import { copyFileSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pythonTool, ROOT, tempFolder } from '../support/paths';
import { mustRun } from '../support/programs';
import { installInEmptyApp, oldest, SLOW } from './installed';

async function synthesise(folder: string, program: string, ...args: string[]) {
  const out = tempFolder();
  // Any call to Docker fails the test.
  await mustRun(program, args, { cwd: folder, env: { CDK_OUTDIR: out, CDK_DOCKER: 'false' } });
  return JSON.parse(readFileSync(join(out, 'Kernels.template.json'), 'utf8'));
}

/** Compiles the TypeScript example strictly against what is installed in `app`, and synthesises it there. */
async function synthesiseExample(app: string) {
  copyFileSync(join(ROOT, 'examples/cdk-typescript/app.ts'), join(app, 'app.ts'));
  const flags = ['--strict', '--skipLibCheck', '--module', 'node16', '--target', 'es2022'];
  await mustRun(join(ROOT, 'node_modules/.bin/tsc'), [...flags, 'app.ts'], { cwd: app });
  return synthesise(app, process.execPath, 'app.js');
}

const resourceTypes = ({ Resources }) => Object.values<{ Type: string }>(Resources).map(({ Type }) => Type);

let app: string;
let template;

beforeAll(async () => {
  const folder = tempFolder();
  await mustRun('npm', ['pack', '--ignore-scripts', '--pack-destination', folder], { cwd: ROOT });
  app = await installInEmptyApp(join(folder, readdirSync(folder)[0]));
  template = await synthesiseExample(app);
}, SLOW);

test('the tarball synthesises with the oldest CDK that it declares, and brings no build tool along', () => {
  expect(resourceTypes(template)).toEqual(
    expect.arrayContaining(['AWS::CodeBuild::Project', 'AWS::Scheduler::Schedule']),
  );
  const installed = readdirSync(join(app, 'node_modules'));
  expect(installed.filter((name) => /esbuild|typescript|@aws-sdk|jest/.test(name))).toEqual([]);
});

test(
  'its gpu-wheels builds and tests a wheel of the quickstart',
  async () => {
    const file = 'node_modules/cdk-gpu-wheels/examples/quickstart/pipeline.yaml';
    const output = await mustRun(
      join(app, 'node_modules/.bin/gpu-wheels'),
      ['run', file, '--only', 'markupsafe-tests', '--json'],
      { cwd: app },
    );
    expect(JSON.parse(output)).toMatchObject({
      status: 'passed',
      jobs: ['prepare', 'markupsafe', 'markupsafe-tests'].map((id) => ({ id, status: 'passed' })),
    });
  },
  SLOW,
);

test('its SageMaker helpers load by name', async () => {
  const script = "console.log(require('cdk-gpu-wheels/sagemaker').toCmdArgs('{\"lr\": 1e-5}').join(' '))";
  expect(await mustRun(process.execPath, ['-e', script], { cwd: app })).toBe('--lr 1e-05\n');
});

test('it exports the files that the manual names, and no others', async () => {
  const manual = ['install.md', 'reference/handlers.md'].map((page) => readFileSync(join(ROOT, 'docs', page), 'utf8'));
  const named = new Set(manual.join().match(/(?<=[`'])cdk-gpu-wheels\/[\w./-]+/g));
  const exported = Object.keys(require(join(ROOT, 'package.json')).exports).filter((path) => path !== '.');
  expect(exported.map((path) => path.replace('.', 'cdk-gpu-wheels')).sort()).toEqual([...named].sort());
  const resolve = (path: string) => mustRun(process.execPath, ['-p', `require.resolve('${path}')`], { cwd: app });
  for (const path of named) await resolve(path);
  await expect(resolve('cdk-gpu-wheels/dist/lib/base/hash.js')).rejects.toThrow('ERR_PACKAGE_PATH_NOT_EXPORTED');
});

test(
  'the Python wheel synthesises the same template as the TypeScript twin',
  async () => {
    const [packages, venv] = [tempFolder(), tempFolder()];
    await mustRun('npm', ['run', 'package:python', '--', '--outdir', packages], { cwd: ROOT });
    const wheel = readdirSync(join(packages, 'python')).find((name) => name.endsWith('.whl'))!;
    await mustRun(pythonTool('uv'), ['venv', '--python', pythonTool('python'), venv]);
    const requirements = [join(packages, 'python', wheel), `aws-cdk-lib==${oldest('aws-cdk-lib')}`];
    await mustRun(pythonTool('uv'), ['pip', 'install', '--python', venv, ...requirements]);
    expect(await synthesise(venv, join(venv, 'bin/python'), join(ROOT, 'examples/cdk-python/app.py'))).toEqual(
      template,
    );
  },
  SLOW,
);
