// The real run loop over real stores, with a made-up runner, so that thousands of jobs take seconds.

import { join } from 'node:path';
import pLimit from 'p-limit';
import { remembered } from '../../lib/base/collections';
import type { Digest } from '../../lib/base/digest';
import { sha256 } from '../../lib/base/hash';
import type { Pipeline } from '../../lib/config/pipeline';
import { parsePipeline } from '../../lib/config/validate';
import type { Loss } from '../../lib/engine/attempts';
import { type ConcludeOptions, conclude } from '../../lib/engine/conclude';
import { driveRun } from '../../lib/engine/drive';
import { plan } from '../../lib/plan/plan';
import type { Failure } from '../../lib/records/codes';
import type { RunInput } from '../../lib/records/input';
import { type RunContext, type SealedAddress, workKeys } from '../../lib/records/layout';
import type { Deployment } from '../../lib/records/plan';
import { type JobResult, type Prepared, RunnerResult } from '../../lib/records/result';
import type { RunSummary } from '../../lib/records/summary';
import type { JobTask, Task } from '../../lib/records/task';
import { renderHtml } from '../../lib/report/page';
import { openStore } from '../../lib/store/open';
import { createRecord } from '../../lib/store/records';
import type { Store } from '../../lib/store/store';
import { HISTORY } from '../../lib/triage/history';
import { sdistFilename } from '../../lib/wheels/names';
import { stampVersion } from '../../lib/wheels/version';
import type { WheelInfo } from '../../lib/wheels/wheel-info';
import { Clock, type LaneOptions, runLanes } from './lanes';

/** What a job does, where it should not simply pass. */
export interface Behaviour {
  fail?: Failure['code'];
  /** It leaves no result. */
  die?: boolean;
  /** It leaves no result, and on `timed` lanes its backend says why. */
  loss?: Loss;
  seconds?: number;
  version?: string;
  /** The bytes of its wheel, for a build that is reproducible. */
  bytes?: string;
  files?: Record<string, string>;
  result?: string;
  /** The times that a shard measured, as JSON. */
  durations?: string;
  /** The tag in its wheel's name. */
  tag?: string;
  /** What the audit says of its wheel. */
  audit?: WheelInfo['audit'];
  /** The `Requires-Dist` of its wheel. */
  requires?: string;
  /** What its sdist holds of the source. */
  sourceDigest?: string;
  /** What else its result holds. */
  seen?: Partial<JobResult>;
  /** What else it says that it made. */
  claims?: Partial<JobResult['outputs']>;
  /** Which of the wheels that it is given it installs. */
  installs?: (filename: string) => boolean;
}

type Storing = (text: string) => Promise<Digest>;

export class Simulation {
  /** The content of each source and image; changing one is a new commit or a moved tag. */
  readonly contents: Record<string, string> = {};
  readonly behaviours: Record<string, Behaviour | ((task: JobTask) => Behaviour)> = {};
  /** The tasks of the latest run, in the order in which they started. */
  tasks: Task[] = [];
  time = Date.now();
  /** Commits that change no file, which a source with `paths` does not count in its identity. */
  emptyCommits = 0;
  /** What each source has beside its content, such as the tags of a submodule. Earlier releases did not count it. */
  readonly details: Record<string, string> = {};
  wrap: (store: Store) => Store = (store) => store;
  lanes = 1;
  renderReport = renderHtml;
  /** What `prepare` finds on its machine, beside the usual. */
  /** What `prepare` finds out about every source. */
  ofSources: Partial<Prepared['sources'][string]> = {};
  host: Partial<Prepared['host']> = {};
  private readonly parsed = new Map<string, Pipeline>();
  private runs = 0;
  private builds = 0;

  constructor(
    readonly folder: string,
    public description: string,
    private readonly open: (location: string) => Store = openStore,
  ) {}

  get context(): RunContext {
    return {
      work: this.wrap(this.open(this.folder)),
      openStore: (location) => this.wrap(this.reach(location)),
      now: () => new Date(this.time++),
    };
  }

  get started(): string[] {
    return this.tasks.map(({ id }) => id);
  }

  task(id: string): JobTask {
    return this.tasks.findLast((task) => task.id === id) as JobTask;
  }

  channel(name = 'nightly'): Store {
    return this.open(join(this.folder, 'channels', name));
  }

  /** The file names that the pages of a channel link to. */
  async listed(name = 'nightly'): Promise<string[]> {
    const names: string[] = [];
    for await (const { key } of this.channel(name).list('')) {
      if (!/simple\/.+\/index\.html$/.test(key)) continue;
      const page = String((await this.channel(name).get(key))?.body);
      names.push(...[...page.matchAll(/>([^<>]+\.whl)</g)].map(([, filename]) => String(filename)));
    }
    return names.sort();
  }

  deployment(changes: Partial<Deployment> = {}): Deployment {
    const pipeline = remembered(this.parsed, this.description, () => parsePipeline(this.description, 'pipeline.yaml'));
    const channels = [...pipeline.channels.keys()].map((name) => {
      return [name, { location: this.channel(name).location, indexUrl: `https://${name}.example/simple/` }];
    });
    return {
      host: 'local',
      description: pipeline.text,
      pathSources: Object.fromEntries([...pipeline.sources.keys()].map((name) => [name, name])),
      channels: Object.fromEntries(channels),
      secrets: {},
      untrusted: false,
      cpuOnly: false,
      ...changes,
    };
  }

  async start(input: RunInput = {}, deployment: Partial<Deployment> = {}): Promise<string> {
    const runId = `run-${++this.runs}`;
    this.tasks = [];
    await plan(this.context, { runId, deployment: this.deployment(deployment), input });
    return runId;
  }

  async run(input: RunInput = {}, deployment: Partial<Deployment> = {}): Promise<RunSummary> {
    return this.drive(await this.start(input, deployment));
  }

  drive(runId: string, signal?: AbortSignal): Promise<RunSummary> {
    const { lanes, renderReport } = this;
    return driveRun(this.context, runId, {
      ...HISTORY,
      lanes,
      signal,
      renderReport,
      perform: (address, task) => this.perform(address, task),
    });
  }

  /**
   * Runs the jobs on lanes side by side, each attempt taking its `seconds` on a made-up clock, and does not conclude.
   * Gives when each attempt started and ended.
   */
  async timed(runId: string, lanes: number, options: Partial<LaneOptions> = {}) {
    const clock = options.clock ?? new Clock();
    const inTurn = pLimit(1);
    const spans: { id: string; start: number; end: number }[] = [];
    const counts = await runLanes(runId, {
      lanes,
      clock,
      deliver: (step) => inTurn(() => step(this.context)),
      build: async (address, task) => {
        const { seconds = 30, loss } = await this.perform(address, task);
        spans.push({ id: task.id, start: clock.seconds, end: clock.seconds + seconds });
        await clock.sleep(seconds);
        return loss;
      },
      ...options,
    });
    return { ...counts, spans };
  }

  conclude(runId: string, options: Partial<ConcludeOptions> = {}): Promise<RunSummary | undefined> {
    return conclude(this.context, runId, { ...HISTORY, renderReport: this.renderReport, ...options });
  }

  async perform(address: SealedAddress, task: Task): Promise<Behaviour> {
    this.tasks.push(task);
    const chosen = this.behaviours[task.id] ?? {};
    const behaviour = typeof chosen === 'function' ? chosen(task as JobTask) : chosen;
    if (behaviour.die || behaviour.loss) return behaviour;
    const stored: Digest[] = [];
    const blob = async (text: string) => {
      await this.open(this.folder).create(workKeys.output(address, sha256(text)), text);
      stored.push({ sha256: sha256(text), size: Buffer.byteLength(text) });
      return stored.at(-1) as Digest;
    };
    const outputs = { wheels: [], installed: [], ...(await this.outputs(task, behaviour, blob)), ...behaviour.claims };
    await createRecord(this.open(this.folder), workKeys.result(address), RunnerResult, {
      failure: behaviour.fail && { code: behaviour.fail, message: `${task.id} went wrong.` },
      startedAt: new Date(this.time).toISOString(),
      seconds: behaviour.seconds ?? 30,
      phases: {},
      ...behaviour.seen,
      log: undefined,
      outputs,
      stored,
    });
    return behaviour;
  }

  /** Each channel is also the bucket of its name. */
  private reach(location: string): Store {
    return this.open(location.startsWith('s3://') ? join(this.folder, 'channels', location.slice(5)) : location);
  }

  private async outputs(task: Task, behaviour: Behaviour, blob: Storing): Promise<Partial<JobResult['outputs']>> {
    if (task.kind === 'prepare') return { prepared: await this.prepare(task, blob) };
    const installed = task.wheels.filter(({ filename }) => behaviour.installs?.(filename) ?? true);
    const outputs = {
      installed: installed.map((wheel) => wheel.sha256),
      durations: behaviour.durations === undefined ? undefined : await blob(behaviour.durations),
      result: behaviour.result === undefined ? undefined : await blob(behaviour.result),
    };
    if (behaviour.fail || task.kind === 'test') return outputs;
    if (task.kind === 'wheel') {
      const wheel = await this.wheel(task, behaviour, blob);
      if (!task.settings.sdist) return { ...outputs, wheels: [wheel] };
      const { sourceDigest = task.sources[task.source ?? '']?.identity } = behaviour;
      const sdist = {
        ...wheel,
        filename: sdistFilename(wheel),
        ...(await blob(`sdist ${++this.builds}`)),
        sourceDigest,
      };
      return { ...outputs, wheels: [wheel, sdist] };
    }
    const files = behaviour.files ?? { [task.id]: JSON.stringify([task.sources, task.settings.image]) };
    const entries = Object.entries(files).map(([path, text]) => ({
      path,
      type: 'file',
      mode: 0o644,
      sha256: sha256(text),
    }));
    const manifest = await blob(JSON.stringify({ entries }));
    return { ...outputs, fixture: { archive: await blob(JSON.stringify(files)), manifest } };
  }

  private async prepare(
    task: Extract<Task, { kind: 'prepare' }>,
    blob: Storing,
  ): Promise<JobResult['outputs']['prepared']> {
    const sources = await Promise.all(
      Object.entries(task.sources).map(async ([name, source]) => {
        const content = `${name} ${this.contents[name] ?? ''}`;
        const archive = await blob(content);
        const commitTime = source.kind === 'path' ? undefined : 1_700_000_000 + content.length + this.emptyCommits;
        const detail = this.details[name];
        const identities = detail
          ? { identity: sha256(content + detail), formerIdentity: archive.sha256 }
          : { identity: archive.sha256 };
        return [name, { archive, ...identities, commit: archive.sha256.slice(0, 40), commitTime, ...this.ofSources }];
      }),
    );
    const wheels = await Promise.all(
      task.wheels.map(async ({ location, key, filename, job, index }) => ({
        ...(await this.describeWheel(blob, filename, String((await this.reach(location).get(key))?.body))),
        job,
        index,
      })),
    );
    return {
      sources: Object.fromEntries(sources),
      images: Object.fromEntries(task.images.map((tag) => [tag, `image@sha256:${sha256(tag + this.contents[tag])}`])),
      secretVersions: Object.fromEntries(task.secrets.map(({ name }) => [name, this.contents[name] ?? 'first'])),
      host: { platform: 'linux-x64', python: '3.12.1', indexUrls: [], ...this.host },
      wheels,
    };
  }

  /** Like most real builds, this one never gives the same bytes twice. */
  private async wheel(
    task: JobTask,
    { version = '1.0', tag = 'py3-none-any', bytes, audit, requires }: Behaviour,
    blob: Storing,
  ): Promise<WheelInfo> {
    const { stamp } = task;
    const stamped = stamp ? stampVersion(version, { ...stamp, time: new Date(stamp.time * 1000) }) : version;
    const filename = `${task.id.split('[')[0]}-${stamped}-${tag}.whl`;
    return { ...(await this.describeWheel(blob, filename, bytes ?? `build ${++this.builds}`, requires)), audit };
  }

  private async describeWheel(blob: Storing, filename: string, bytes: string, requires?: string): Promise<WheelInfo> {
    const [project = '', version = ''] = filename.split('-');
    const metadata = await blob(
      `Name: ${project}\nVersion: ${version}\n${requires ? `Requires-Dist: ${requires}\n` : ''}`,
    );
    return { filename, project, version, metadata, ...(await blob(bytes)) };
  }
}

export function statuses({ jobs }: RunSummary): Record<string, string> {
  return Object.fromEntries(jobs.slice(1).map(({ id, status }) => [id, status]));
}
