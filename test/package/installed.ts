import { copyFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { peerDependencies } from '../../package.json';
import { ROOT, tempFolder } from '../support/paths';
import { mustRun } from '../support/programs';

export const SLOW = 1_200_000;

/** The oldest version of each peer that the package claims to work with. */
export const oldest = (peer: keyof typeof peerDependencies) => peerDependencies[peer].replace('^', '');

/** An app outside the checkout that has the package and its peers, and nothing else. */
export async function installInEmptyApp(source: string) {
  const app = tempFolder({ 'package.json': '{ "private": true }' });
  const peers = (['aws-cdk-lib', 'constructs'] as const).map((peer) => `${peer}@${oldest(peer)}`);
  const env = { NODE_EXTRA_CA_CERTS: process.env.NPM_EXTRA_CA_CERTS || undefined };
  await mustRun('npm', ['install', '--prefer-offline', '--no-audit', source, ...peers], { cwd: app, env });
  return app;
}

export async function synthesise(folder: string, program: string, ...args: string[]) {
  const out = tempFolder();
  // Any call to Docker fails the test.
  await mustRun(program, args, { cwd: folder, env: { CDK_OUTDIR: out, CDK_DOCKER: 'false' } });
  return JSON.parse(readFileSync(join(out, 'Kernels.template.json'), 'utf8'));
}

/** Compiles the TypeScript example strictly against what is installed in `app`, and synthesises it there. */
export async function synthesiseExample(app: string) {
  copyFileSync(join(ROOT, 'examples/cdk-typescript/app.ts'), join(app, 'app.ts'));
  const flags = ['--strict', '--skipLibCheck', '--module', 'node16', '--target', 'es2022'];
  await mustRun(join(ROOT, 'node_modules/.bin/tsc'), [...flags, 'app.ts'], { cwd: app });
  return synthesise(app, process.execPath, 'app.js');
}

export const resourceTypes = ({ Resources }) => Object.values<{ Type: string }>(Resources).map(({ Type }) => Type);

export async function expectQuickstartToPass(app: string) {
  const file = 'node_modules/cdk-gpu-wheels/examples/quickstart/pipeline.yaml';
  const output = await mustRun(join(app, 'node_modules/.bin/gpu-wheels'), ['run', file, '--json'], { cwd: app });
  expect(JSON.parse(output)).toMatchObject({ status: 'passed', published: [{}, {}] });
}
