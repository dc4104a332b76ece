// Makes dist/: jsii compiles the public API, and esbuild bundles each program so that users need neither.
// `--bundles` leaves out the slow jsii step, for work on the CLI, the runner and the handlers.
import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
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

/** @type {import('esbuild').BuildOptions} */
const BUNDLE = {
  bundle: true,
  platform: 'node',
  target: 'node20',
  mainFields: ['module', 'main'],
  minifyWhitespace: true,
  minifySyntax: true,
  loader: { '.py': 'text', '.css': 'text', '.html': 'text', '.txt': 'text' },
  logLevel: 'warning',
};

/** In many files, so that a command reads only its own code. To read it all takes longer than most commands do. */
async function bundleCli() {
  rmSync('dist/cli', { recursive: true, force: true });
  const result = await build({
    ...BUNDLE,
    entryPoints: ['bin/gpu-wheels.ts'],
    outdir: 'dist/cli',
    outExtension: { '.js': '.mjs' },
    format: 'esm',
    splitting: true,
    banner: { js: "import { createRequire } from 'node:module'; const require = createRequire(import.meta.url);" },
    metafile: true,
  });
  mkdirSync('dist/bin', { recursive: true });
  writeFileSync('dist/bin/gpu-wheels.js', "#!/usr/bin/env node\nimport('../cli/gpu-wheels.mjs');\n", { mode: 0o755 });
  return result;
}

/** Each in one file, since they are uploaded to AWS. */
function bundleRunnerAndHandlers() {
  const handlers = filesUnder('lambda').map((file) => ({ in: file, out: file.replace(/\.ts$/, '') }));
  return build({
    ...BUNDLE,
    entryPoints: [{ in: 'bin/runner.ts', out: 'runner/index' }, ...handlers],
    outdir: 'dist',
    // The resolver's S3 reader is a file of its own, which it requires only when an event needs it.
    external: ['./s3.js'],
    supported: { 'dynamic-import': false },
    metafile: true,
  });
}

async function bundlePrograms() {
  const results = await Promise.all([bundleCli(), bundleRunnerAndHandlers()]);
  const inputs = results.flatMap(({ metafile }) => Object.keys(metafile.inputs));
  writeFileSync('dist/THIRD_PARTY_LICENSES.txt', thirdPartyLicenses(inputs));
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
