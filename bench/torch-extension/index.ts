// `npm run trial:torch` takes a real torch CUDA extension from `init` to its users. It is too slow for CI.
//
// The project is built with torch 2.11 and nvcc, and requires any torch. The trial runs `init --no-image` and
// `run --cpu`, and then follows the install line that the run printed, with pip and with uv, each in a new environment.
// It passes if both users get the torch that built the wheel although the index has a newer one, and the right answer.
import { strict as assert } from 'node:assert';
import { execFileSync } from 'node:child_process';
import { cpSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { compareVersions } from '../../lib/wheels/version';

const ROOT = join(__dirname, '..', '..');
const CLI = join(ROOT, 'dist', 'bin', 'gpu-wheels.js');
const TOOLS = join(ROOT, '.venv', 'bin');
const USE = 'import scale, torch; r, branch = scale.twice(torch.ones(2)); print(torch.__version__, r.tolist(), branch)';

const scratch = mkdtempSync(join(tmpdir(), 'gpu-wheels-trial-'));
const project = join(scratch, 'project');

function run(argv: readonly string[], cwd: string, env: NodeJS.ProcessEnv = {}): string {
  const [program = '', ...args] = argv;
  const stdio = ['ignore', 'pipe', 'inherit'] satisfies ('ignore' | 'pipe' | 'inherit')[];
  return execFileSync(program, args, { cwd, env: { ...process.env, ...env }, encoding: 'utf8', stdio });
}

try {
  cpSync(join(__dirname, 'project'), project, { recursive: true });
  run([process.execPath, CLI, 'init', '--no-image'], project);
  const output = run([process.execPath, CLI, 'run', '--cpu'], project);
  console.log(output);
  const line = /^\s*(pip install .*scale-demo.*)$/m.exec(output)?.[1];
  assert.ok(line, 'The run printed no install line.');
  const newest = /\((.+)\)/.exec(run([join(TOOLS, 'pip'), 'index', 'versions', 'torch'], scratch))?.[1] ?? '0';
  assert.ok(compareVersions(newest, '2.12') >= 0, 'The index has no newer torch than built the wheel.');

  for (const tool of ['pip', 'uv pip']) {
    const venv = join(scratch, 'user');
    run([join(TOOLS, 'python'), '-m', 'venv', '--clear', venv], scratch);
    const env = { VIRTUAL_ENV: venv, PATH: `${venv}/bin:${TOOLS}:${process.env.PATH}` };
    run(['sh', '-c', line.replaceAll('pip install', `${tool} install --quiet`)], scratch, env);
    const answer = run([join(venv, 'bin', 'python'), '-c', USE], scratch).trim();
    console.log(`With ${tool}, while the index offers torch ${newest}: ${answer}`);
    assert.match(answer, /^2\.11\.\S+ \[2\.0, 2\.0\] cpu$/);
  }
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
