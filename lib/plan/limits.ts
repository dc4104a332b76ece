// Holds a description that comes from a repository to the limits of its stack. Whoever can push a commit wrote that
// description, so it only ever chooses among what the stack has deployed.

import { posix } from 'node:path';
import { memberOf } from '../base/collections';
import { matchesWildcard } from '../base/globs';
import { duration, firstOf, quote } from '../base/text';
import { possibleImages } from '../config/expressions/settings';
import type { Findings } from '../config/findings';
import { INSTANCE_TYPES } from '../config/instance-types';
import { machineOf } from '../config/machine';
import { type Job, MERGED_FIXTURES, type Pipeline, SECTIONS } from '../config/pipeline';
import { isFolder, type Source } from '../config/sources';
import { hasToken, type Path } from '../config/tree';
import { type PipelineValidation, validatePipeline } from '../config/validate';
import { type Deployment, type Limits, REPOSITORY } from '../records/plan';
import type { Part } from '../records/task';
import { normalizeProject } from '../wheels/names';

export type LimitedDeployment = Deployment & { readonly limits: Limits };

export interface Confined extends PipelineValidation {
  /** The sources that stand for the repository itself, or for some of its files. */
  readonly parts: Record<string, Part>;
}

/** Finds every mistake in a description, and all that it asks beyond the limits. The pipeline is as the stack runs it. */
export function validateWithin(text: string, deployment: LimitedDeployment): Confined {
  const { limits } = deployment;
  const { pipeline, diagnostics } = validatePipeline(text, (written, findings) =>
    new LimitCheck(deployment, written, findings).checkAll(),
  );
  if (!pipeline) return { diagnostics, parts: {} };
  const own = [...pipeline.sources].filter(([name]) => !isFurther(limits, name));
  const parts = own.map(([name, source]) => [name, partOf(source, limits)]);
  return { pipeline: confine(pipeline, deployment), diagnostics, parts: Object.fromEntries(parts) };
}

/** Whether the stack lists a source of this name beside the repository. Any other name stands for the repository. */
export function isFurther({ sources }: Limits, name: string): boolean {
  return Object.hasOwn(sources, name);
}

export function mayPublishProject(projects: readonly string[] | undefined, name: string): boolean {
  return projects?.some((pattern) => matchesWildcard(normalizeProject(pattern), normalizeProject(name))) ?? true;
}

/** Says that something is past a limit, and what that limit allows instead. */
export function pastLimit(what: string, limit: string, allowed: readonly string[] | string): string {
  const choices = typeof allowed === 'string' ? allowed : firstOf([...allowed], 20) || 'none';
  return `${what} is past the stack's limit "${limit}", which allows ${choices}. Keep to that, or have the limit raised in the stack.`;
}

/** Whether two addresses name one repository, over HTTPS or SSH. */
export function isSameRepository(one: string, other: string): boolean {
  const plain = (url: string): string =>
    url
      .replace(/^(?:\w+:\/\/(?:[^/@]*@)?|[^/@]*@([^/:]*):\/?)/, (_, host) => (host ? `${host}/` : ''))
      .replace(/(\.git)?\/*$/, '')
      .toLowerCase();
  return plain(one) === plain(other);
}

/** Whether a source, as the pipeline file at `file` gives it, is the repository at `url` or a folder of it. */
export function isOwnSource(source: Source, url: string, file: string): boolean {
  if (source.kind === 'sdist') return false;
  if (source.kind === 'path') return inRepository(source.path, file) !== undefined;
  return inRepository(source.url, file) === '.' || isSameRepository(source.url, url);
}

/** Addresses, credentials and hardware are taken from the stack, and never from the description. */
function confine(pipeline: Pipeline, { limits, channels }: LimitedDeployment): Pipeline {
  const sources = [...pipeline.sources].map(([name, written]): [string, Source] => {
    const { paths } = written;
    const listed = memberOf(limits.sources, name);
    if (!listed) return [name, { ...limits.repository, paths }];
    if (listed.kind !== 'git' || written.kind !== 'git') return [name, written];
    return [name, { ...listed, ref: listed.ref ?? written.ref, paths }];
  });
  const unwritten = Object.keys(channels).map((name) => [name, DEFAULT_POLICY] as const);
  return {
    ...pipeline,
    name: limits.name,
    sources: new Map([[REPOSITORY, limits.repository], ...sources]),
    jobs: pipeline.jobs.map((job) => onOwnHardware(job, limits)),
    channels: new Map([...unwritten, ...pipeline.channels]),
    registries: new Map(Object.entries(limits.registries)),
  };
}

const DEFAULT_POLICY = { parameters: {}, stamp: 'none', prereleases: true } as const;

/** A description that declared a GPU machine to have no GPU would otherwise escape the budget. */
function onOwnHardware(job: Job, { instanceTypes }: Limits): Job {
  return { ...job, instanceType: memberOf(instanceTypes, job.compute) ?? INSTANCE_TYPES.get(job.compute) };
}

function partOf(source: Source, { file }: Limits): Part {
  return { folder: source.kind === 'path' ? inRepository(source.path, file) : undefined, paths: source.paths };
}

/** A folder that is given relative to the pipeline file, from the top of the repository. Undefined if it is outside. */
function inRepository(folder: string, file: string): string | undefined {
  const path = posix.join(posix.dirname(file), folder, '.');
  return folder.startsWith('/') || !isFolder(folder) || path.split('/')[0] === '..' ? undefined : path;
}

class LimitCheck {
  private readonly limits: Limits;

  constructor(
    private readonly deployment: LimitedDeployment,
    private readonly pipeline: Pipeline,
    private readonly findings: Findings,
  ) {
    this.limits = deployment.limits;
  }

  checkAll(): void {
    const { pipeline, limits } = this;
    // The validator lets a token pass unchecked, since at synthesis it stands for a value of the stack's own.
    if (hasToken(pipeline.text) || pipeline.jobs.some(({ index = '' }) => hasToken(index))) {
      this.findings.error([], 'token', 'A file in a repository cannot hold a CDK token, "${Token[...]}". Remove it.');
    }
    for (const [name, source] of pipeline.sources) {
      const listed = memberOf(limits.sources, name);
      if (listed) this.checkFurther(name, source, listed);
      else this.checkOwn(name, source);
    }
    for (const [host, secret] of pipeline.registries) {
      if (memberOf(limits.registries, host) === secret) continue;
      const logins = Object.entries(limits.registries).map((login) => login.join(' with '));
      this.past(['registries', host], `A login to ${host} with ${quote(secret)}`, 'registries', logins);
    }
    const { channels, untrusted } = this.deployment;
    const { channel } = pipeline.publish;
    if (!untrusted && !Object.hasOwn(channels, channel)) {
      this.past(['publish', 'channel'], `The channel ${quote(channel)}`, 'channels', Object.keys(channels));
    }
    for (const job of pipeline.jobs) this.checkJob(onOwnHardware(job, limits));
  }

  private checkOwn(name: string, source: Source): void {
    const { repository, file } = this.limits;
    const path = ['sources', name];
    if (!isOwnSource(source, repository.url, file)) {
      const listed = Object.keys(this.limits.sources);
      const allowed = `the repository itself${listed.length > 0 ? ` and the sources ${firstOf(listed, 20)}` : ''}`;
      this.past(path, `The source ${quote(name)}`, 'sources', allowed);
    } else if (name === REPOSITORY && (source.kind === 'path' || source.paths)) {
      this.findings.error(path, 'name-clash', `"${REPOSITORY}" stands for the whole repository. Rename this source.`);
    } else if (source.kind === 'git') {
      this.checkCredentials(path, source, repository);
      if (source.ref === undefined || isSameRef(source.ref, repository.ref)) return;
      this.findings.error(
        [...path, 'ref'],
        'past-limit',
        `A run builds the commit that it read ${file} from, so remove "ref". To build another commit as well, ` +
          'have this source listed in the stack\'s limit "sources".',
      );
    }
  }

  private checkFurther(name: string, source: Source, listed: Source): void {
    const path = ['sources', name];
    if (source.kind === 'git' && listed.kind === 'git' && isSameRepository(source.url, listed.url)) {
      this.checkCredentials(path, source, listed);
      if (listed.ref === undefined || isSameRef(source.ref, listed.ref)) return;
      const what = source.ref === undefined ? 'The default branch' : `The ref ${quote(source.ref)}`;
      this.past([...path, 'ref'], what, 'sources', `ref: ${listed.ref}`);
    } else if (!(source.kind === 'sdist' && listed.kind === 'sdist' && isListedSdist(source, listed))) {
      const allowed =
        listed.kind === 'git' ? `url: ${listed.url}` : listed.kind === 'sdist' && `sdist: ${listed.requirement}`;
      this.past(path, `This definition of ${quote(name)}`, 'sources', `${allowed} under that name`);
    }
  }

  private checkCredentials(path: Path, source: GitSource, listed: GitSource): void {
    for (const key of ['secret', 'connection'] as const) {
      const given = source[key];
      if (given === undefined || given === listed[key]) continue;
      const allowed = `only its own way to open this source, so "${key}" can be left out`;
      this.past([...path, key], `The ${key} ${quote(given)}`, 'sources', allowed);
    }
  }

  private checkJob(job: Job): void {
    const { limits, deployment } = this;
    const at = (...keys: string[]): Path =>
      job.id === MERGED_FIXTURES ? ['publish', 'fixtures'] : [SECTIONS[job.kind], job.name, ...keys];
    const machine = machineOf(job, deployment);
    if (!limits.computes.includes(job.compute)) {
      const isDefault = job.id === MERGED_FIXTURES || job.template.description.compute === undefined;
      const what = `The machine ${quote(job.compute)}${isDefault ? ', which this job gets by default,' : ''}`;
      this.past(at('compute'), what, 'computes', limits.computes);
    } else if (machine.spot && !limits.spot) this.past(at('spot'), 'A spot machine', 'spot', 'on-demand machines');

    for (const [variable, secret] of Object.entries(job.secrets)) {
      if (limits.secrets.includes(secret)) continue;
      this.past(at('secrets', variable), `The secret ${quote(secret)}`, 'secrets', limits.secrets);
    }
    if (job.awsCredentials && !limits.awsCredentials) {
      this.past(at('awsCredentials'), 'A job with AWS credentials', 'awsCredentials', []);
    }
    // A parameter that may be anything is a `*` here, which only a `*` of the limit matches.
    const { images } = limits;
    for (const image of images ? possibleImages({ ...this.pipeline, jobs: [job] }) : []) {
      if (images?.some((pattern) => matchesWildcard(pattern, image))) continue;
      this.past(at('image'), `The image ${quote(image)}`, 'images', images ?? []);
    }
    // Without this key the project is only a guess. The wheel's own name is checked once it has been built.
    const project = job.template.description.project === undefined ? undefined : job.project;
    if (project !== undefined && !mayPublishProject(limits.projects, project)) {
      this.past(at('project'), `The project ${quote(project)}`, 'projects', limits.projects ?? []);
    }

    const timeout = `A timeout of ${duration(job.timeoutSeconds)}`;
    const { maxGpuMinutes = Number.POSITIVE_INFINITY } = deployment;
    if (job.timeoutSeconds > limits.timeoutSeconds) {
      this.past(at('timeout'), timeout, 'timeout', `${duration(limits.timeoutSeconds)} for a whole run`);
    } else if (machine.gpus && !job.optional && Math.ceil(job.timeoutSeconds / 60) > maxGpuMinutes) {
      this.past(at('timeout'), `${timeout} on a GPU`, 'maxGpuMinutes', `${maxGpuMinutes} minutes for a whole run`);
    }
  }

  private past(path: Path, ...said: Parameters<typeof pastLimit>): void {
    this.findings.error(path, 'past-limit', pastLimit(...said));
  }
}

type GitSource = Extract<Source, { kind: 'git' }>;
type SdistSource = Extract<Source, { kind: 'sdist' }>;

function isSameRef(one: string | undefined, other: string | undefined): boolean {
  const short = (ref = 'HEAD'): string => ref.replace(/^refs\/(heads|tags)\//, '');
  return short(one) === short(other);
}

/** A project that the stack lists with no version may be taken at any. */
function isListedSdist({ requirement }: SdistSource, listed: SdistSource): boolean {
  const [project = ''] = /^[\w.-]*/.exec(requirement) ?? [];
  return requirement === listed.requirement || normalizeProject(project) === normalizeProject(listed.requirement);
}
