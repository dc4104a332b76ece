// From a passing verdict to a release in the run's channel.

import { groupBy, mapConcurrently } from '../base/collections';
import { compactTime } from '../base/text';
import type { Channel } from '../channel/channel';
import { indexUrlOf, isBucketUrl, pipLines, privateIndexAdvice } from '../channel/install/published';
import { channelKeys, urlPathOf } from '../channel/layout';
import { Figures } from '../channel/records/evidence';
import type { Provenance, Release, ReleasedWheel, ReleaseRequest } from '../channel/records/release';
import { holdsBlob, REQUESTS_AT_ONCE, type RunContext } from '../records/layout';
import type { RunPlan } from '../records/plan';
import type { RunSummary } from '../records/summary';
import { locateBlob, readBlob } from '../store/blobs';
import type { Store } from '../store/store';
import { isSdist } from '../wheels/names';
import { WheelInfo } from '../wheels/wheel-info';
import type { RunAccount } from './account';
import { codeOfRun } from './rights';
import type { Verdict } from './verdict';

/** An execution's name can recur after 90 days, and a channel outlives that, so the id always holds the time. */
export function releaseIdOf({ id, startedAt }: RunPlan): string {
  return /^\d{8}-\d{6}-/.test(id) ? id : `${compactTime(startedAt)}-${id}`;
}

export async function releaseRequest(
  { work }: RunContext,
  channel: Channel,
  account: RunAccount,
  verdict: Verdict,
): Promise<ReleaseRequest> {
  const { plan, graph } = account.state;
  const locks = await locksOf(work, channel, account, verdict);
  return {
    id: releaseIdOf(plan),
    createdAt: verdict.decidedAt,
    date: plan.startedAt.slice(0, 10),
    datedFolder: graph.channel.datedFolders,
    wheels: distinctFiles(
      await mapConcurrently(verdict.wheels, REQUESTS_AT_ONCE, (wheel) =>
        isSdist(wheel) ? commonSdist(wheel, verdict, channel) : withOrigin(wheel, channel, account),
      ),
    ),
    fixtures: verdict.fixtures,
    provenance: {
      ...provenanceOf(account),
      code: await codeOfRun(account.state, (blob) => readBlob(work, blob)),
      locks: locks.map(({ job, sha256, size }) => ({ job, sha256, size })),
    },
    locate: (blob) => locks.find(({ sha256 }) => sha256 === blob.sha256) ?? locateBlob(work, blob),
  };
}

/** The sdists of a project's cells hold the same source. The channel's stands for them all, or else the first. */
async function commonSdist(own: ReleasedWheel, { wheels }: Verdict, channel: Channel): Promise<ReleasedWheel> {
  const common = (await channel.sameSdist(own)) ?? wheels.find(({ filename }) => filename === own.filename);
  return { ...own, ...WheelInfo.parse(common) };
}

/** Names the commits that a reused wheel was compiled from. One that was taken from the channel has them there. */
async function withOrigin(wheel: ReleasedWheel, channel: Channel, account: RunAccount): Promise<ReleasedWheel> {
  const { state } = account;
  const { job, buildKey, sha256 } = wheel;
  const compiled = job === undefined ? undefined : account.result(state.get(job))?.outputs.compiled;
  const published = !compiled?.commits && buildKey ? await channel.findBuild(buildKey) : undefined;
  const commits = compiled?.commits ?? published?.find((other) => other.sha256 === sha256)?.builtFrom ?? {};
  const others = Object.entries(commits).filter(
    ([name, commit]) => state.graph.sources[name]?.kind === 'git' && commit !== state.prepared?.sources[name]?.commit,
  );
  return others.length > 0 ? { ...wheel, builtFrom: Object.fromEntries(others) } : wheel;
}

/** Two cells may build the very same file. It is listed once, and each of them can find it again. */
function distinctFiles(wheels: readonly ReleasedWheel[]): ReleasedWheel[] {
  const files = groupBy(wheels, ({ index, filename, sha256 }) => `${index}/${filename}/${sha256}`);
  return [...files.values()].flatMap(([first, ...others]) => {
    const alsoBuiltBy = others.map(({ job, buildKey }) => ({ job, buildKey }));
    return first ? { ...first, ...(others.length > 0 && { alsoBuiltBy }) } : [];
  });
}

function provenanceOf(account: RunAccount): Provenance {
  const { state } = account;
  const { plan, graph } = state;
  const repositories = Object.entries(state.prepared?.sources ?? {}).filter(
    ([name]) => graph.sources[name]?.kind === 'git',
  );
  return {
    pipeline: plan.pipeline,
    runId: plan.id,
    commits: Object.fromEntries(repositories.map(([name, { commit }]) => [name, commit])),
    cpuOnly: state.cpuOnly,
    tests: state.jobs
      .filter(({ job, succeeded }) => job.kind === 'test' && succeeded)
      .map((test) => {
        const { result, image } = account.of(test);
        const figures = result?.speed && Figures.parse(result.speed);
        return { job: test.job.id, passed: result?.tests?.passed, image, gpu: result?.gpu?.model, figures };
      }),
  };
}

/**
 * A cached pass may have outlived its lock, which is no reason to hold a release back. Wheels that were taken from the
 * channel keep the lock with which they were built.
 */
async function locksOf(work: Store, channel: Channel, account: RunAccount, { wheels }: Verdict) {
  const locks = await mapConcurrently(account.state.jobs, REQUESTS_AT_ONCE, async (current) => {
    const job = current.job.id;
    const lock = current.succeeded && account.result(current)?.lock;
    if (lock && (await holdsBlob(work, lock))) return { ...locateBlob(work, lock), job };
    const buildKey = wheels.find((wheel) => wheel.job === job)?.buildKey;
    const earlier = buildKey && (await channel.findBuildLock(buildKey));
    return earlier && (await channel.store.head(earlier.key)) ? { ...earlier, job } : [];
  });
  return locks.flat();
}

export async function describeRelease(channel: Channel, plan: RunPlan, release: Release): Promise<Partial<RunSummary>> {
  if (release.behind) return { reason: `Nothing was published. ${release.reason}` };
  if (release.state === 'refused') {
    // The names were free before the tests, so someone else has been at the channel since.
    const advice = 'If another run has just published the same sources, run again instead: that tests its wheels.';
    return { status: 'failed', reason: `The channel refused the release. ${release.reason} ${advice}` };
  }
  const { store } = channel;
  const mainUrl = plan.graph.channel.indexUrl ?? indexUrlOf(store.location);
  const urlOf = (index?: string): string =>
    index ? mainUrl.replace(/simple\/?$/, urlPathOf(channelKeys.rootPage(index))) : mainUrl;
  const published = release.wheels.map(({ job, buildKey, alsoBuiltBy, testedBy, ...wheel }) => ({
    ...wheel,
    indexUrl: urlOf(wheel.index),
  }));
  const used = [...new Set(published.map(({ indexUrl }) => indexUrl))];
  return {
    published,
    nothingNew: await listedBefore(channel, release),
    releaseId: release.id,
    warnings: [...(release.warnings ?? []), ...(used.some(isBucketUrl) ? [privateIndexAdvice(store.location)] : [])],
    // Where every wheel went to one variant, that is the index to install from.
    indexUrl: used.length === 1 ? used[0] : mainUrl,
    install: await pipLines(store, release.wheels, urlOf),
  };
}

/** Whether the release has wheels, and an earlier one had listed each of them. */
async function listedBefore(channel: Channel, { id, wheels }: Release): Promise<boolean> {
  const projects = new Set(wheels.map(({ project }) => project));
  const listed = await mapConcurrently(projects, REQUESTS_AT_ONCE, (project) => channel.list({ project }));
  return wheels.length > 0 && !listed.flat().some(({ release }) => release === id);
}
