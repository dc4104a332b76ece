// A cold process of the resolve-variables handler against one of the SageMaker Python SDK's resolve_pipeline_variables.
//
// The SDK itself stores the results, signed, in one moto server that both sides then read. Each side resolves two
// parameters, an execution variable and a three-step path into each result, and both must print the same answer.
// A time is the median, over rounds in which the sides take turns, from starting the process to its exit; one round
// before those warms the file cache and Python's bytecode. Memory is the largest peak resident size that a side saw.
import assert from 'node:assert/strict';
import { execFile, execFileSync, spawn } from 'node:child_process';
import { existsSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';

const ROOT = join(__dirname, '..');
const SDK = 'sagemaker==2.245.0';
const PEER = join(tmpdir(), 'cdk-gpu-wheels-bench', 'sagemaker-2.245.0');
const PEER_COMMAND = [join(PEER, 'bin', 'python'), join(__dirname, 'support', 'sagemaker_peer.py')];
const BUCKET = 'results';
const ROUNDS = 7;
const INVOKE = `require(process.argv[1]).handler(process.argv[2]).then((output) =>
  console.log(JSON.stringify({ output, peakKiB: process.resourceUsage().maxRSS })))`;

interface Sample {
  readonly seconds: number;
  readonly mebibytes: number;
  readonly output: string;
}

const tool = (name: string): string => join(ROOT, '.venv', 'bin', name);

function installPeer(): void {
  if (existsSync(join(PEER, 'installed'))) return;
  console.error(`Installing ${SDK} in ${PEER}`);
  execFileSync(tool('python'), ['-m', 'venv', '--clear', PEER], { stdio: 'inherit' });
  execFileSync(join(PEER, 'bin', 'pip'), ['install', '--quiet', '--disable-pip-version-check', SDK], {
    stdio: 'inherit',
  });
  writeFileSync(join(PEER, 'installed'), '');
}

function motoEndpoint(moto: ReturnType<typeof spawn>): Promise<string> {
  return new Promise((resolve, reject) => {
    moto.on('error', reject).on('exit', () => reject(new Error('moto stopped.')));
    moto.stderr?.on('data', (chunk) => {
      const [, endpoint] = /Running on (http:\/\/127\.0\.0\.1:\d+)/.exec(String(chunk)) ?? [];
      if (endpoint) resolve(endpoint);
    });
  });
}

function environment(endpoint: string): NodeJS.ProcessEnv {
  return {
    PATH: process.env.PATH,
    HOME: PEER,
    AWS_ACCESS_KEY_ID: 'benchmark',
    AWS_SECRET_ACCESS_KEY: 'benchmark',
    AWS_REGION: 'us-east-1',
    AWS_DEFAULT_REGION: 'us-east-1',
    AWS_ENDPOINT_URL: endpoint,
    AWS_EC2_METADATA_DISABLED: 'true',
  };
}

function ourCommand(count: number): string[] {
  const run = { $execution: 'PipelineExecutionId' };
  const event = {
    context: {
      propertyReferences: {
        'Parameters.Epochs': '3',
        'Parameters.Rate': '1e-5',
        'Execution.PipelineExecutionId': 'run',
      },
    },
    s3BaseUri: `s3://${BUCKET}`,
    hmacKey: 'benchmark',
    args: Array.from({ length: count }, (_, step) => ({
      $result: { uri: [{ $s3BaseUri: true }, run, `step-${step}`, 'results'], path: ['metrics', 'loss', step % 100] },
    })),
    kwargs: { epochs: { $parameter: 'Epochs', type: 'integer' }, rate: { $parameter: 'Rate', type: 'float' }, run },
  };
  return [process.execPath, '-e', INVOKE, join(ROOT, 'dist/lambda/resolve-variables/index.js'), JSON.stringify(event)];
}

async function sample(command: string[], env: NodeJS.ProcessEnv): Promise<Sample> {
  const start = performance.now();
  // A process inherits its parent's peak memory, so a small shell stands between us and it.
  const { stdout } = await promisify(execFile)('sh', ['-c', '"$@"; exit', 'sh', ...command], { env });
  const seconds = (performance.now() - start) / 1000;
  const { output, peakKiB } = JSON.parse(stdout.trim().split('\n').at(-1) ?? '');
  return { seconds, mebibytes: peakKiB / 1024, output };
}

async function measure<Name extends string>(commands: Record<Name, string[]>, env: NodeJS.ProcessEnv) {
  const series = Object.entries<string[]>(commands).map(([name, command]) => ({
    name,
    command,
    samples: [] as Sample[],
  }));
  for (let round = 0; round <= ROUNDS; round++) {
    for (const { command, samples } of series) samples.push(await sample(command, env));
  }
  const summaries = series.map(({ name, samples }) => {
    const kept = samples.slice(1).sort((a, b) => a.seconds - b.seconds);
    return [name, { ...kept[ROUNDS >> 1], mebibytes: Math.max(...kept.map(({ mebibytes }) => mebibytes)) }];
  });
  return Object.fromEntries(summaries) as Record<Name, Sample>;
}

function check(what: string, ratio: number, bound: 'at least' | 'at most', target: number): void {
  const met = bound === 'at least' ? ratio >= target : ratio <= target;
  console.log(`${what}: ${ratio.toFixed(2)} (target: ${bound} ${target})${met ? '' : ' MISSED'}`);
  if (!met) process.exitCode = 1;
}

async function compare(endpoint: string): Promise<void> {
  const env = environment(endpoint);
  const peer = (action: string, count: number): string[] => [...PEER_COMMAND, action, BUCKET, String(count)];
  assert((await fetch(`${endpoint}/${BUCKET}`, { method: 'PUT' })).ok);
  await promisify(execFile)('env', peer('store', 500), { env });

  const results = await measure(
    {
      'ours, 0 results': ourCommand(0),
      'SDK, 0 results': peer('resolve', 0),
      'ours, 50 results': ourCommand(50),
      'SDK, 50 results': peer('resolve', 50),
      'ours, 500 results': ourCommand(500),
    },
    env,
  );
  console.log('| Cold process | Seconds | Peak MiB |\n|---|---|---|');
  for (const [name, { seconds, mebibytes }] of Object.entries(results)) {
    console.log(`| ${name} | ${seconds.toFixed(3)} | ${mebibytes.toFixed(0)} |`);
  }
  console.log();
  for (const [count, speedUp] of [
    [0, 15],
    [50, 6],
  ] as const) {
    const [ours, theirs] = [results[`ours, ${count} results`], results[`SDK, ${count} results`]];
    assert.equal(ours.output, theirs.output);
    check(`${count} results, SDK's time over ours`, theirs.seconds / ours.seconds, 'at least', speedUp);
    check(`${count} results, our memory over the SDK's`, ours.mebibytes / theirs.mebibytes, 'at most', 0.5);
  }
  const growth = results['ours, 500 results'].seconds / results['ours, 50 results'].seconds;
  check('Our time for 500 results over that for 50', growth, 'at most', 12);
}

async function main(): Promise<void> {
  installPeer();
  const moto = spawn(tool('moto_server'), ['--host', '127.0.0.1', '--port', '0'], {
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  try {
    await compare(await motoEndpoint(moto));
  } finally {
    moto.kill();
  }
}

main();
