import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { DomUtils, parseDocument } from 'htmlparser2';
import { sha256 } from '../../lib/base/hash';
import { Channel } from '../../lib/channel/channel';
import type { Provenance, ReleasedWheel, ReleaseRequest } from '../../lib/channel/records/release';
import { openStore } from '../../lib/store/open';
import type { Store } from '../../lib/store/store';
import { inspectWheel } from '../../lib/wheels/audit';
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
  | (WheelOptions & Partial<Pick<ReleasedWheel, 'index' | 'job' | 'buildKey' | 'audit' | 'evidence' | 'testedBy'>>);
type Settings = Partial<Omit<ReleaseRequest, 'fixtures' | 'wheels'>> & { at?: Date; fixtures?: string };

/** A tested release of real wheels, each given as "name version" or in full. */
export async function request(id: string, specs: WheelSpec[], settings: Settings = {}): Promise<ReleaseRequest> {
  const { at = day(1), fixtures, ...rest } = settings;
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
    keep(metadata);
    const {
      index,
      job,
      buildKey,
      audit = info.audit,
      evidence,
      testedBy = ['unit'],
    } = options as Exclude<WheelSpec, string>;
    wheels.push({ ...info, index, job, buildKey, audit, evidence, testedBy });
  }
  return {
    id,
    createdAt: at.toISOString(),
    date: at.toISOString().slice(0, 10),
    datedFolder: false,
    wheels,
    provenance: TESTED,
    fixtures: fixtures === undefined ? undefined : { archive: keep(fixtures), manifest: keep('{"entries":[]}') },
    locate: (file) => ({ ...file, path: paths.get(file.sha256)! }),
    ...rest,
  };
}

export async function release(channel: Channel, ...args: Parameters<typeof request>) {
  return (await channel.publish(await request(...args)))!;
}

/** Gives a channel the release that 0.1.0 would have made of this one: HTML pages alone, and no member that is newer. */
export async function releaseAsFirstVersion({ store }: Channel, ...args: Parameters<typeof request>) {
  const swap: Store['swap'] = async (key, version, body, { metadata, ...headers } = {}) => {
    if (key === 'index.html' || key.endsWith('index.json')) return true;
    return store.swap(
      key,
      version,
      key.includes('projects/') ? `${body}`.replace('"allPages":true,', '') : body,
      headers,
    );
  };
  return release(new Channel({ ...faultyStore(store, () => {}), swap }), ...args);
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
    for (const link of await (page.endsWith('.json') ? jsonLinksAt : linksAt)(store, page)) {
      const url = new URL(link.href!, `file:///${page}`);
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
