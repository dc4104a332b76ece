// Makes dist/: jsii compiles the public API, and esbuild bundles each program so that users need neither.
// `--bundles` leaves out the slow jsii step, for work on the CLI, the runner and the handlers.
import { spawnSync } from 'node:child_process';
import { cpSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';
import { thirdPartyLicenses } from './licenses.mjs';
import { unlessFresh } from './stamp.mjs';

/** @type {(folder: string) => string[]} */
const filesUnder = (folder) =>
  readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name))
    .sort();

async function bundlePrograms() {
  const handlers = filesUnder('lambda').map((file) => ({ in: file, out: file.replace(/\.ts$/, '') }));
  const programs = [
    { in: 'bin/gpu-wheels.ts', out: 'bin/gpu-wheels' },
    { in: 'bin/runner.ts', out: 'runner/index' },
  ];
  const { metafile } = await build({
    entryPoints: [...programs, ...handlers],
    outdir: 'dist',
    bundle: true,
    platform: 'node',
    target: 'node20',
    mainFields: ['module', 'main'],
    // The resolver's S3 reader is a file of its own, which it requires only when an event needs it.
    external: ['./s3.js'],
    supported: { 'dynamic-import': false },
    minifyWhitespace: true,
    minifySyntax: true,
    loader: { '.py': 'text', '.css': 'text', '.html': 'text', '.txt': 'text' },
    logLevel: 'warning',
    metafile: true,
  });
  writeFileSync('dist/THIRD_PARTY_LICENSES.txt', thirdPartyLicenses(Object.keys(metafile.inputs)));
}

function compileLibrary() {
  // We build against the newest CDK, where jsii would have the oldest; test/package tries that one.
  const silenced = ['reserved-word', 'metadata/missing-dev-dependency'].map((name) => `--silence-warnings=${name}`);
  const { status } = spawnSync('node_modules/.bin/jsii', ['--fail-on-warnings', ...silenced], {
    stdio: 'inherit',
    env: { ...process.env, JSII_SILENCE_WARNING_END_OF_LIFE_NODE_VERSION: '20' },
  });
  if (status !== 0) process.exit(1);
  // CloudFront runs this file as it is written.
  cpSync('lib/constructs/bucket/viewer-request.js', 'dist/lib/constructs/bucket/viewer-request.js');
}

if (process.argv.includes('--bundles')) {
  await bundlePrograms();
} else {
  const inputs = ['package.json', 'package-lock.json', 'tsconfig.jsii.json', 'scripts/build.mjs'];
  await unlessFresh('dist/.built', [...inputs, ...['bin', 'lambda', 'lib'].flatMap(filesUnder)], async () => {
    rmSync('dist', { recursive: true, force: true });
    compileLibrary();
    await bundlePrograms();
  });
}
