// The install lines of a release, from the channel's records.

import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { groupBy, mapConcurrently, remembered } from '../../base/collections';
import { parseS3Location, type Store } from '../../store/store';
import { isSdist, wheelsAmong } from '../../wheels/names';
import { channelKeys, type IndexedWheel, type ProjectRef, REQUESTS, urlPathOf } from '../layout';
import { allProjects, byProject, type Entry, isInstallable, isListed, readProject } from '../records/project';
import { channelCommand, type IndexUrls, linesByIndex } from './lines';
import { accepts, currentEntries, isLabelledAmong, needsOf, type Offer, readRequires, releasesOf } from './selection';

type Files = readonly IndexedWheel[];

/** Stands for the id of the release whose lines are wanted. */
const THIS_RELEASE = '';

/** The pip lines that install these published wheels, with the channel's builds of the projects that they need. */
export async function pipLines(store: Store, wheels: Files, urlOf: IndexUrls): Promise<string[]> {
  const refs = await allProjects(store);
  const records = new Map<string, Promise<Entry[]>>();
  const onlySdists = new Set<string>();
  const entriesOf = (ref: ProjectRef): Promise<Entry[]> =>
    remembered(records, channelKeys.project(ref), async () => {
      const entries = (await readProject(store, ref))?.entries ?? [];
      if (entries.every(isSdist)) onlySdists.add(channelKeys.project(ref));
      return wheelsAmong(entries.filter(isListed));
    });
  const offerOf = async (ref: ProjectRef, files: Files, releases: string[]): Promise<Offer> => {
    const { version } = files[0] as IndexedWheel;
    const hasLabelledTwin = isLabelledAmong(version, await entriesOf(ref));
    return { ...ref, version, hasLabelledTwin, releases, requires: await readRequires(store, ref, files) };
  };

  const versions = byProject(wheelsAmong(wheels)).flatMap(({ wheels: own, ...ref }) =>
    Array.from(groupBy(own, ({ version }) => version).values(), (files) => ({ ref, files })),
  );
  const released = await mapConcurrently(versions, REQUESTS, ({ ref, files }) => offerOf(ref, files, [THIS_RELEASE]));

  // Of all else in the channel, only the versions that could be chosen are read. The loop visits those that it adds.
  const offers = [...released];
  const offersOf = ({ index, project }: ProjectRef) => offers.filter((o) => o.index === index && o.project === project);
  for (const { requires } of offers) {
    for (const need of needsOf(requires, 'all')) {
      for (const ref of refs.filter(({ project }) => project === need.project)) {
        const fitting = (await entriesOf(ref)).filter((entry) => isInstallable(entry) && accepts(need, entry.version));
        for (const [version, files] of groupBy(currentEntries(fitting), (entry) => entry.version)) {
          if (offersOf(ref).some((offer) => offer.version === version)) continue;
          offers.push(await offerOf(ref, files, files.flatMap(releasesOf)));
        }
      }
    }
  }
  const shelves = refs
    .filter((ref) => !onlySdists.has(channelKeys.project(ref)))
    .map((ref) => ({ ...ref, offers: offersOf(ref) }));
  return linesByIndex(released, shelves, urlOf);
}

/** What pip takes as an index: a `file://` URL for a directory, and the bucket's own endpoint for S3. */
export function indexUrlOf(location: string, index?: string, region = process.env.AWS_REGION): string {
  const page = channelKeys.rootPage(index);
  const s3 = parseS3Location(location);
  if (!s3) return `${pathToFileURL(resolve(location, page)).href}/`;
  return `${bucketUrl(s3.bucket, region)}/${urlPathOf(s3.prefix + page)}`;
}

/** Whether `url` is S3's own, with no CloudFront or other proxy in front. */
export const isBucketUrl = (url: string): boolean => /^https:\/\/([^/]+\.)?s3\.[^/]*amazonaws\.com(\.cn)?\//.test(url);

export const privateIndexAdvice = (location: string): string =>
  `pip cannot sign S3 requests. Reach a private bucket through CloudFront, a VPC endpoint or ${channelCommand('serve', location)}.`;

function bucketUrl(bucket: string, region: string | undefined): string {
  const endpoint = process.env.AWS_ENDPOINT_URL_S3 || process.env.AWS_ENDPOINT_URL;
  if (endpoint) return `${endpoint.replace(/\/+$/, '')}/${bucket}`;
  const host = region ? `s3.${region}.amazonaws.com${region.startsWith('cn-') ? '.cn' : ''}` : 's3.amazonaws.com';
  // S3's certificate does not cover the host name of a bucket that has dots in its name.
  return bucket.includes('.') ? `https://${host}/${bucket}` : `https://${bucket}.${host}`;
}
