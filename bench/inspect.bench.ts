// `gpu-wheels inspect` on two released wheels, beside the tools that would otherwise answer its questions, and beside
// a Node program that only unpacks the wheel and hashes it and its files. The tools are `auditwheel show`, and
// `cuobjdump` on each library with CUDA code, already unpacked. Each side is a cold process. The sides take turns, and
// a figure is the median of the rounds. The time that a user waits is judged, and CPU seconds are shown beside it.
// Last, the peak memory of `inspect` on a library of 1 GB that is all kernels. The downloads are kept in .cache.
import { execFileSync, spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { buildSync } from 'esbuild';
import { makeContainer, writeLongWheel } from '../test/support/binaries';
import { judge, median } from './support/figures';

const WHEELS = ['bitsandbytes==0.50.2', 'cupy-cuda12x==14.3.0'];
const TOOLS = ['auditwheel==6.8.2', 'nvidia-cuda-cuobjdump==13.2.51'];
const ROUNDS = 5;
const MAX_MEBIBYTES = 256;

const ROOT = join(__dirname, '..');
const CLI = join(ROOT, 'dist', 'bin', 'gpu-wheels.js');
const PYTHON = join(ROOT, '.venv', 'bin', 'python');
const CACHE = join(ROOT, '.cache', 'inspect-bench');
const folder = mkdtempSync(join(tmpdir(), 'gpu-wheels-bench-'));

const BARE_PASS = `
import { createHash } from 'node:crypto';
import { open } from 'node:fs/promises';
import { digestFile } from './lib/base/hash';
import { ZipReader } from './lib/wheels/zip-reader';
open(process.argv[2]).then(async (file) => {
  const zip = await ZipReader.open(file);
  for (const entry of zip.entries.values()) {
    const hash = createHash('sha256');
    for await (const chunk of zip.content(entry)) hash.update(chunk);
    hash.digest();
  }
  await file.close();
  await digestFile(process.argv[2]);
});`;

/** The folder that pip has filled, now or in an earlier run. */
function fetched(name: string, args: (target: string) => string[]): string {
  const target = join(CACHE, name);
  if (existsSync(target)) return target;
  execFileSync(PYTHON, ['-m', 'pip', '--quiet', '--disable-pip-version-check', ...args(target)], { stdio: 'inherit' });
  return target;
}

function download(requirement: string): string {
  const platform = ['--python-version', '3.11', '--platform', 'manylinux_2_24_x86_64', '--only-binary', ':all:'];
  const target = fetched(requirement, (to) => ['download', '--no-deps', ...platform, '--dest', to, requirement]);
  return join(target, readdirSync(target)[0] ?? '');
}

/** Runs a line of bash with these arguments. */
function seconds(line: string, ...args: string[]): { wall: number; cpu: number } {
  const script = `TIMEFORMAT='%R %U %S'; time { ${line}; } > /dev/null 2>&1`;
  const { status, stderr } = spawnSync('bash', ['-c', script, 'bash', ...args], { encoding: 'utf8' });
  if (status !== 0) throw new Error(`${line} exited with ${status}.`);
  const [wall = 0, user = 0, system = 0] = stderr.replaceAll(',', '.').split(' ').map(Number);
  return { wall, cpu: user + system };
}

function compare(requirement: string, tools: string, barePass: string): void {
  const wheel = download(requirement);
  const unpacked = join(folder, 'unpacked');
  execFileSync(PYTHON, ['-m', 'zipfile', '--extract', wheel, unpacked]);
  const report = JSON.parse(execFileSync(process.execPath, [CLI, 'inspect', '--json', wheel], { encoding: 'utf8' }));
  const withCuda = (report.wheels[0].libraries as { path: string; cubins: string[] }[]).flatMap(({ path, cubins }) =>
    cubins.length > 0 ? join(unpacked, path) : [],
  );
  // cuobjdump gives up part of the way through one of bitsandbytes' libraries, which only saves it time.
  const byTools =
    'PYTHONPATH="$1" "$2" -m auditwheel show "$3" && for file in "$@"; do [[ $file != *.so ]] || "$1"/nvidia/cu13/bin/cuobjdump "$file" || true; done';
  const sides = {
    inspect: () => seconds('"$@"', process.execPath, CLI, 'inspect', wheel),
    'unpack and hash': () => seconds('"$@"', process.execPath, barePass, wheel),
    'auditwheel, cuobjdump': () => seconds(byTools, tools, PYTHON, wheel, ...withCuda),
  };
  const rounds = Array.from({ length: ROUNDS }, () => Object.values(sides).map((side) => side()));
  console.log(`${requirement.padEnd(24)}     CPU s    wall s`);
  const [ours = 0, bare = 0, theirs = 0] = Object.keys(sides).map((name, nth) => {
    const [cpu = 0, wall = 0] = (['cpu', 'wall'] as const).map((kind) =>
      median(rounds.map((round) => round[nth]?.[kind] ?? 0)),
    );
    console.log(name.padEnd(24) + [cpu, wall].map((figure) => figure.toFixed(2).padStart(10)).join(''));
    return wall;
  });
  judge('The tools against inspect', theirs / ours, 'at least', 3);
  judge('inspect against unpacking and hashing', ours / bare, 'at most', 1.3);
  console.log();
  rmSync(unpacked, { recursive: true });
}

async function measureMemory(): Promise<void> {
  const container = makeContainer({ target: 'sm_90', payload: randomBytes(2 ** 20) });
  const wheel = join(folder, 'large-1-py3-none-linux_x86_64.whl');
  await writeLongWheel(wheel, container, 1024);
  const peak = join(__dirname, 'support', 'peak-memory.cjs');
  const { stdout, stderr } = spawnSync(process.execPath, ['--require', peak, CLI, 'inspect', '--json', wheel], {
    encoding: 'utf8',
  });
  if (JSON.parse(stdout).wheels[0].runsOn['9.0'] !== 'yes') throw new Error('The large library was not read.');
  const mebibytes = Number(/peak memory: (\d+)/.exec(stderr)?.[1]);
  console.log(`A library of 1 GB: ${mebibytes} MiB`);
  judge(`That against ${MAX_MEBIBYTES} MiB`, mebibytes / MAX_MEBIBYTES, 'at most', 1);
}

async function main(): Promise<void> {
  // Where this names a system's whole bundle, Node reads it all as it starts.
  delete process.env.NODE_EXTRA_CA_CERTS;
  mkdirSync(CACHE, { recursive: true });
  const tools = fetched(TOOLS.join('+'), (target) => ['install', '--target', target, ...TOOLS]);
  const outfile = join(folder, 'bare-pass.js');
  buildSync({ stdin: { contents: BARE_PASS, resolveDir: ROOT }, bundle: true, platform: 'node', outfile });
  for (const requirement of WHEELS) compare(requirement, tools, outfile);
  await measureMemory();
}

void main().finally(() => rmSync(folder, { recursive: true, force: true }));
