// A cold process of the resolve-variables handler against one of the SageMaker Python SDK's resolve_pipeline_variables.
//
// The SDK itself stores the results, signed, in one moto server that both sides then read. Each side resolves two
// parameters, an execution variable and a three-step path into each result, and both must print the same answer.
// A time is the median, over rounds in which the sides take turns, from starting the process to its exit; one round
// before those warms the file cache and Python's bytecode. Memory is the largest peak resident size that a side saw.
import assert from 'node:assert/strict';
import { execFile, execFileSync } from 'node:child_process';
import { existsSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { judge, median } from './support/figures';
import { startMoto } from './support/moto';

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

function installPeer(): void {
  if (existsSync(join(PEER, 'installed'))) return;
  console.error(`Installing ${SDK} in ${PEER}`);
  execFileSync(join(ROOT, '.venv', 'bin', 'python'), ['-m', 'venv', '--clear', PEER], { stdio: 'inherit' });
  execFileSync(join(PEER, 'bin', 'pip'), ['install', '--quiet', '--disable-pip-version-check', SDK], {
    stdio: 'inherit',
  });
  writeFileSync(join(PEER, 'installed'), '');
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

async function sample(command: string[]): Promise<Sample> {
  const start = performance.now();
  // A process inherits its parent's peak memory, so a small shell stands between us and it.
  const { stdout } = await promisify(execFile)('sh', ['-c', '"$@"; exit', 'sh', ...command]);
  const seconds = (performance.now() - start) / 1000;
  const { output, peakKiB } = JSON.parse(stdout.trim().split('\n').at(-1) ?? '');
  return { seconds, mebibytes: peakKiB / 1024, output };
}

async function measure<Name extends string>(commands: Record<Name, string[]>) {
  const series = Object.entries<string[]>(commands).map(([name, command]) => ({
    name,
    command,
    samples: [] as Sample[],
  }));
  for (let round = 0; round <= ROUNDS; round++) {
    for (const { command, samples } of series) samples.push(await sample(command));
  }
  const summaries = series.map(({ name, samples }) => {
    const kept = samples.slice(1);
    const seconds = median(kept.map((one) => one.seconds));
    return [name, { ...kept[0], seconds, mebibytes: Math.max(...kept.map(({ mebibytes }) => mebibytes)) }];
  });
  return Object.fromEntries(summaries) as Record<Name, Sample>;
}

async function compare(): Promise<void> {
  const peer = (action: string, count: number): string[] => [...PEER_COMMAND, action, BUCKET, String(count)];
  assert((await fetch(`${process.env.AWS_ENDPOINT_URL}/${BUCKET}`, { method: 'PUT' })).ok);
  await promisify(execFile)('env', peer('store', 500));

  const results = await measure({
    'ours, 0 results': ourCommand(0),
    'SDK, 0 results': peer('resolve', 0),
    'ours, 50 results': ourCommand(50),
    'SDK, 50 results': peer('resolve', 50),
    'ours, 500 results': ourCommand(500),
  });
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
    judge(`${count} results, SDK's time over ours`, theirs.seconds / ours.seconds, 'at least', speedUp);
    judge(`${count} results, our memory over the SDK's`, ours.mebibytes / theirs.mebibytes, 'at most', 0.5);
  }
  const growth = results['ours, 500 results'].seconds / results['ours, 50 results'].seconds;
  judge('Our time for 500 results over that for 50', growth, 'at most', 12);
}

async function main(): Promise<void> {
  installPeer();
  const moto = await startMoto();
  try {
    await compare();
  } finally {
    moto.stop();
  }
}

main();
