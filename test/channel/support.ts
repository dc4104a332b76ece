import { cpSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { DomUtils, parseDocument } from 'htmlparser2';
import { sha256 } from '../../lib/base/hash';
import { Channel } from '../../lib/channel/channel';
import { HEADERS } from '../../lib/channel/layout';
import type { Provenance, ReleasedWheel, ReleaseRequest } from '../../lib/channel/records/release';
import { openStore } from '../../lib/store/open';
import type { Store } from '../../lib/store/store';
import { inspectWheel } from '../../lib/wheels/audit';
import { sdistFilename } from '../../lib/wheels/names';
import { faultyStore } from '../support/faults';
import { tempFolder } from '../support/paths';
import { makeWheel, type WheelOptions } from '../support/wheels';

export const COMMIT = 'c0ffee'.padEnd(40, '0');
export const TESTED: Provenance = {
  pipeline: 'demo',
  runId: 'run',
  commits: { core: COMMIT, 'my-rules': 'abc'.padEnd(40, '1') },
  cpuOnly: false,
  tests: [{ job: 'unit', passed: 3, gpu: 'T4' }],
};

export const newChannel = () => new Channel(openStore(tempFolder()));

/** Noon of a day, counted from 1 January 2026. */
export const day = (nth: number) => new Date(Date.UTC(2026, 0, nth, 12));

type WheelSpec =
  | string
  | (WheelOptions &
      Partial<Pick<ReleasedWheel, 'index' | 'job' | 'buildKey' | 'audit' | 'evidence' | 'testedBy'>> & {
        sdist?: boolean;
      });
type Settings = Partial<Omit<ReleaseRequest, 'fixtures' | 'wheels'>> & { at?: Date; fixtures?: string };

/** A tested release of real wheels, each given as "name version" or in full. */
export async function request(id: string, specs: WheelSpec[], settings: Settings = {}): Promise<ReleaseRequest> {
  const { at = day(1), fixtures, ...rest } = settings;
  const provenance = 'provenance' in rest ? rest.provenance : TESTED;
  const gpuOf = (job: string) => provenance?.tests.find((test) => test.job === job)?.gpu;
  const sources = Object.entries(provenance?.commits ?? {}).map(([name, commit]) => [
    name,
    { commit, standing: 'own' },
  ]);
  const folder = tempFolder();
  const paths = new Map<string, string>();
  const keep = (content: string | Buffer) => {
    const path = join(folder, sha256(content));
    writeFileSync(path, content);
    paths.set(sha256(content), path);
    return { sha256: sha256(content), size: Buffer.byteLength(content) };
  };
  const wheels: ReleasedWheel[] = [];
  for (const spec of specs) {
    const options = typeof spec === 'string' ? { name: spec.split(' ')[0]!, version: spec.split(' ')[1]! } : spec;
    const path = await makeWheel(options);
    const { info, metadata } = await inspectWheel(path);
    paths.set(info.sha256, path);
    if (typeof spec !== 'string' && spec.sdist) {
      wheels.push({ ...info, filename: sdistFilename(info), ...keep(`sdist ${info.version}`), testedBy: ['unit'] });
    }
    keep(metadata);
    const {
      index,
      job,
      buildKey,
      audit = info.audit,
      testedBy = ['unit'],
      evidence = testedBy.map((job) => ({ job, gpu: gpuOf(job) ? { model: gpuOf(job)! } : undefined })),
    } = options as Exclude<WheelSpec, string>;
    wheels.push({ ...info, index, job, buildKey, audit, evidence, testedBy });
  }
  return {
    id,
    createdAt: at.toISOString(),
    date: at.toISOString().slice(0, 10),
    datedFolder: false,
    wheels,
    fixtures: fixtures === undefined ? undefined : { archive: keep(fixtures), manifest: keep('{"entries":[]}') },
    locate: (file) => ({ ...file, path: paths.get(file.sha256)! }),
    ...rest,
    provenance: provenance && { code: { sequence: at.getTime(), sources: Object.fromEntries(sources) }, ...provenance },
  };
}

export async function release(channel: Channel, ...args: Parameters<typeof request>) {
  return (await channel.publish(await request(...args)))!;
}

/** The folder of the channel that each earlier version wrote. Never write one again. */
export const SAMPLES = { '0.1.0': 'format-1', '0.2.0': 'format-1-json' };
export type Sample = keyof typeof SAMPLES;

export function sample(version: Sample) {
  const folder = tempFolder();
  cpSync(join(__dirname, SAMPLES[version]), folder, { recursive: true });
  return new Channel(openStore(folder));
}

/** A sample as its version stored it in S3, where a page has a type, and an HTML page has a second key. */
export async function sampleInS3(version: Sample, location: string) {
  const [from, to] = [sample(version).store, openStore(location)];
  await Promise.all(
    (await keysOf(from)).map(async (key) => {
      const { body } = (await from.get(key))!;
      const folder = /^(.*simple\/.*)index\.html$/.exec(key)?.[1];
      const headers = key.endsWith('.html') ? HEADERS.page : key.endsWith('/index.json') ? HEADERS.jsonPage : {};
      for (const copy of folder ? [key, folder] : [key]) await to.create(copy, body, headers);
    }),
  );
  return new Channel(to);
}

/** A process that is killed just before one of its writes: that write fails, and so does every later one. */
export function killedAt(store: Store, fatalWrite: number) {
  let writes = 0;
  return new Channel(
    faultyStore(store, (call) => {
      if (call.writes && call.phase === 'before' && ++writes >= fatalWrite) throw new Error('killed');
    }),
  );
}

export const textAt = async (store: Store, key: string) => (await store.get(key))?.body.toString();

export async function keysOf(store: Store, prefix = '') {
  const keys: string[] = [];
  for await (const { key } of store.list(prefix)) keys.push(key);
  return keys.sort();
}

/** Every key with the hash of its content. */
export async function contentsOf(store: Store) {
  const keys = await keysOf(store);
  return Object.fromEntries(await Promise.all(keys.map(async (key) => [key, sha256((await store.get(key))!.body)])));
}

/** The anchors of a page, as an HTML parser sees them. */
export async function linksAt(store: Store, key: string): Promise<Record<string, string>[]> {
  const anchors = DomUtils.getElementsByTagName('a', parseDocument((await textAt(store, key)) ?? ''));
  return anchors.map((anchor) => ({ ...anchor.attribs, text: DomUtils.textContent(anchor) }));
}

/** What a JSON page links to, in the words of the HTML form. */
async function jsonLinksAt(store: Store, key: string): Promise<Record<string, string>[]> {
  const { projects = [], files = [] } = JSON.parse((await textAt(store, key)) ?? '{}');
  return [
    ...projects.map(({ name }: any) => ({ href: `${name}/`, text: name })),
    ...files.map((file: any) => ({
      text: file.filename,
      href: `${file.url}#sha256=${file.hashes.sha256}`,
      'data-core-metadata': `sha256=${file['core-metadata'].sha256}`,
      ...(file.yanked && { 'data-yanked': file.yanked }),
    })),
  ];
}

/** The versions that a project's pages offer, with "!" after a yanked one. Both forms must agree. */
export async function shown({ store }: Channel, project: string, index = '') {
  const page = `${index && `${index}/`}simple/${project}/index`;
  const [inHtml, inJson] = [await linksAt(store, `${page}.html`), await jsonLinksAt(store, `${page}.json`)].map(
    (links) => links.map((link) => `${link.text!.split('-')[1]}${'data-yanked' in link ? '!' : ''}`),
  );
  expect(inJson).toEqual(inHtml);
  return inHtml!;
}

/** Follows every link of every page and the fixtures pointer, as a reader would, and gives those that fail. */
export async function deadLinks(store: Store) {
  const dead: string[] = [];
  const expectHash = async (key: string, hash: string) => {
    const object = await store.get(key);
    if (!object || `sha256=${sha256(object.body)}` !== hash) dead.push(key);
  };
  const keys = await keysOf(store);
  for (const page of keys.filter((key) => /(^|\/)simple\//.test(key))) {
    for (const link of await (/^_json\/|\.json$/.test(page) ? jsonLinksAt : linksAt)(store, page)) {
      const url = new URL(link.href!, `file:///${page.replace(/^_json\//, '')}`);
      const key = decodeURIComponent(url.pathname.slice(1));
      if (key.endsWith('/')) {
        if (!keys.includes(store.kind === 's3' ? key : `${key}index.html`)) dead.push(key);
      } else {
        await expectHash(key, url.hash.slice(1));
        await expectHash(`${key}.metadata`, link['data-core-metadata']!);
      }
    }
  }
  const pointer = JSON.parse((await textAt(store, 'fixtures/latest.json')) ?? 'null');
  for (const file of pointer ? [pointer.archive, pointer.manifest] : [])
    await expectHash(file.key, `sha256=${file.sha256}`);
  return dead;
}
