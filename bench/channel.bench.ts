// Publishing, beside s3pypi. Both are whole commands, start-up included, against one moto server on loopback, so
// nothing here measures a real network.
//
// Cost:   one small wheel into a project that already lists 100 or 10,000 files. Requests are counted in moto's log;
//         the time is the median of 7 turns each, taken alternately. Only the records and pages of the earlier files
//         are seeded, since neither tool touches the files themselves. The oldest is published in full, because our page
//         for people compares the two ends of a history, and searches it if they were built for different machines.
// Racers: 32 commands at once, each with one wheel of one project; s3pypi without and with its DynamoDB lock table.
// Memory: the peak resident size of `publish` for a 2 GiB wheel. It needs 7 GiB of disk, and moto as much memory.
import { execFileSync, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { CreateBucketCommand, S3Client } from '@aws-sdk/client-s3';
import { sha256 } from '../lib/base/hash';
import { publishFiles } from '../lib/channel/operations/publish';
import { rebuildOverview } from '../lib/channel/pages/overview/update';
import { changeProject } from '../lib/channel/pages/write';
import type { Entry } from '../lib/channel/records/project';
import { s3ClientConfig } from '../lib/store/aws';
import { openStore } from '../lib/store/open';
import { judge, median } from './support/figures';
import { type Moto, startMoto } from './support/moto';
import { writeSizedWheel } from './support/sized-wheel';

const S3PYPI = '2.0.1';
const [TURNS, RACERS, BIG_MIB, MEMORY_LIMIT_MIB] = [7, 32, 2048, 256];
const CLI = join(__dirname, '..', 'dist', 'bin', 'gpu-wheels.js');
const peer = join(tmpdir(), 'gpu-wheels-bench', `s3pypi-${S3PYPI}`);
const scratch = mkdtempSync(join(tmpdir(), 'gpu-wheels-bench-'));

interface Tool {
  readonly name: string;
  readonly page: string;
  command(wheel: string, bucket: string): string[];
  seed(bucket: string, entries: Entry[]): Promise<unknown>;
}

const ours: Tool = {
  name: 'gpu-wheels',
  page: 'simple/demo/',
  command: (wheel, bucket) => [process.execPath, CLI, 'publish', wheel, '--to', `s3://${bucket}`],
  async seed(bucket, entries) {
    const store = openStore(`s3://${bucket}`);
    await publishFiles(store, [await writeSizedWheel(scratch, 'demo', '0.0')], {});
    await changeProject(store, { project: 'demo' }, (first) => ({
      rev: (first?.rev ?? 0) + 1,
      entries: [...(first?.entries ?? []), ...entries.slice(1)],
    }));
    await rebuildOverview(store);
  },
};

const s3pypi: Tool = {
  name: 's3pypi',
  page: 'demo/',
  command: (wheel, bucket) => [join(peer, 'bin', 's3pypi'), 'upload', wheel, '--bucket', bucket],
  seed(bucket, entries) {
    const links = entries.map((entry) => `<a href="${entry.filename}#sha256=${entry.sha256}">${entry.filename}</a>`);
    return openStore(`s3://${bucket}`).create('demo/', links.join('<br>\n'));
  },
};

async function measureCost(moto: Moto, files: number): Promise<number> {
  const entries = Array.from({ length: files }, (_, nth) => earlierEntry(nth));
  const contenders = [];
  for (const tool of [ours, s3pypi]) {
    const bucket = await newBucket();
    await tool.seed(bucket, entries);
    contenders.push({ tool, bucket, seconds: [] as number[], requests: 0 });
  }
  for (let turn = 0; turn < TURNS; turn++) {
    const wheel = await writeSizedWheel(scratch, 'demo', `1.${turn}`);
    for (const contender of contenders) {
      const before = await moto.requests();
      contender.seconds.push((await mustRun(contender.tool.command(wheel, contender.bucket))).seconds);
      contender.requests = (await moto.requests()) - before;
    }
  }
  for (const { tool, bucket, seconds, requests } of contenders) {
    if ((await listed(tool, bucket)) !== files + TURNS) throw new Error(`${tool.name} did not list every wheel.`);
    console.log(`${files} files, ${tool.name}: ${requests} requests, ${median(seconds).toFixed(2)} s`);
  }
  const [mine = 0, theirs = 0] = contenders.map(({ seconds }) => median(seconds));
  judge(`time at ${files} files, against s3pypi's`, mine / theirs, 'at most', 1);
  return contenders[0]?.requests ?? 0;
}

async function race(tool: Tool, label: string, bucket: string): Promise<number> {
  const versions = Array.from({ length: RACERS }, (_, nth) => `2.${nth}`);
  const wheels = await Promise.all(versions.map((version) => writeSizedWheel(scratch, 'demo', version)));
  const results = await Promise.all(wheels.map((wheel) => run(tool.command(wheel, bucket))));
  const count = await listed(tool, bucket);
  const succeeded = results.filter(({ code }) => code === 0).length;
  const seconds = Math.max(...results.map((result) => result.seconds)).toFixed(1);
  console.log(`${RACERS} racers, ${label}: ${succeeded} reported success, ${count} listed, ${seconds} s`);
  return count;
}

async function measureMemory(): Promise<void> {
  const wheel = await writeSizedWheel(scratch, 'big', '1.0', BIG_MIB);
  const probe = join(__dirname, 'support', 'peak-memory.cjs');
  for (const [place, to] of Object.entries({
    'a directory': join(scratch, 'index'),
    S3: `s3://${await newBucket()}`,
  })) {
    const { stderr, seconds } = await mustRun([process.execPath, '-r', probe, CLI, 'publish', wheel, '--to', to]);
    const peak = Number(/peak memory: (\d+)/.exec(stderr)?.[1]);
    target(
      `a ${BIG_MIB} MiB wheel to ${place} in ${seconds.toFixed(0)} s: ${peak} MiB at the peak`,
      peak < MEMORY_LIMIT_MIB,
    );
    rmSync(join(scratch, 'index'), { recursive: true, force: true });
  }
}

function earlierEntry(nth: number): Entry {
  const [version, hash] = [`0.${nth}`, sha256(String(nth))];
  return {
    filename: `demo-${version}-py3-none-any.whl`,
    sha256: hash,
    size: 1000,
    project: 'demo',
    version,
    metadata: { sha256: sha256(hash), size: 100 },
    uploadedAt: '2026-01-01T00:00:00.000Z',
    release: `manual-${hash.slice(0, 16)}`,
    testing: 'untested',
  };
}

async function newBucket(): Promise<string> {
  const Bucket = `bench-${randomUUID()}`;
  await new S3Client(s3ClientConfig()).send(new CreateBucketCommand({ Bucket }));
  return Bucket;
}

async function bucketWithLockTable(): Promise<string> {
  const bucket = await newBucket();
  const script = `import boto3, sys; boto3.client("dynamodb").create_table(TableName=sys.argv[1], BillingMode="PAY_PER_REQUEST",
    KeySchema=[{"AttributeName": "LockID", "KeyType": "HASH"}], AttributeDefinitions=[{"AttributeName": "LockID", "AttributeType": "S"}])`;
  await mustRun([join(peer, 'bin', 'python'), '-c', script, `${bucket}-locks`]);
  return bucket;
}

async function listed(tool: Tool, bucket: string): Promise<number> {
  const page = await openStore(`s3://${bucket}`).get(tool.page);
  return page?.body.toString().match(/<a /g)?.length ?? 0;
}

async function run([program = '', ...args]: string[]) {
  const began = performance.now();
  const child = spawn(program, args, { stdio: ['ignore', 'ignore', 'pipe'] });
  const [chunks, [code]] = await Promise.all([child.stderr.toArray(), once(child, 'close')]);
  return { code, stderr: chunks.join(''), seconds: (performance.now() - began) / 1000 };
}

async function mustRun(command: string[]) {
  const result = await run(command);
  if (result.code !== 0) throw new Error(`${command.join(' ')} failed:\n${result.stderr}`);
  return result;
}

function target(finding: string, met: boolean): void {
  console.log(`${finding} (${met ? 'met' : 'MISSED'})`);
  if (!met) process.exitCode = 1;
}

async function main(): Promise<void> {
  if (!existsSync(join(peer, 'bin', 's3pypi'))) {
    execFileSync('python3', ['-m', 'venv', '--clear', peer]);
    execFileSync(join(peer, 'bin', 'pip'), ['install', '--quiet', `s3pypi==${S3PYPI}`], { stdio: 'inherit' });
  }
  const moto = await startMoto();
  try {
    const [few, many] = [await measureCost(moto, 100), await measureCost(moto, 10_000)];
    target(`requests: ${few} at 100 files and ${many} at 10000`, few === many);
    await race(s3pypi, 's3pypi', await newBucket());
    await race(s3pypi, 's3pypi with its lock table', await bucketWithLockTable());
    target('every racer is listed', (await race(ours, ours.name, await newBucket())) === RACERS);
    await measureMemory();
  } finally {
    moto.stop();
  }
}

void main().finally(() => rmSync(scratch, { recursive: true, force: true }));
