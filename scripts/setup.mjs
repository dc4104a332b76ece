// Takes a fresh clone to where `npm start` and `npm test` can run. It imports nothing that has to be installed first.
import { execFileSync } from 'node:child_process';
import { unlessFresh } from './stamp.mjs';

/** @type {(program: string, ...args: string[]) => void} */
const run = (program, ...args) => void execFileSync(program, args, { stdio: 'inherit' });

try {
  // The tests' Step Functions interpreter asks for Node 22 and works on 20, so npm's warning about it is left out.
  const quiet = ['--loglevel=error', '--no-fund', '--no-audit'];
  await unlessFresh('node_modules/.installed', ['package-lock.json'], () =>
    run('npm', 'ci', '--ignore-scripts', ...quiet),
  );
  if (!process.argv.includes('--no-python')) {
    await unlessFresh('.venv/.installed', ['tools/requirements.txt'], () => {
      console.error('Installing the Python tools into .venv');
      run('python3', '-m', 'venv', '--clear', '.venv');
      run('.venv/bin/pip', 'install', '--quiet', '--no-deps', '--requirement', 'tools/requirements.txt');
    });
  }
  if (!process.argv.includes('--no-build')) run(process.execPath, 'scripts/build.mjs');
} catch (error) {
  console.error(`Set-up stopped. ${error instanceof Error ? error.message : error}`);
  process.exit(1);
}
