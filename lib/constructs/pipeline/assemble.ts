import { resolve } from 'node:path';
import { Annotations, CfnOutput, type Duration, Lazy, Stack, Token } from 'aws-cdk-lib';
import type * as iam from 'aws-cdk-lib/aws-iam';
import type * as s3 from 'aws-cdk-lib/aws-s3';
import type * as sfn from 'aws-cdk-lib/aws-stepfunctions';
import { Construct } from 'constructs';
import { DEFAULT_CONCURRENCY } from '../../aws/limits';
import type { StackManifest } from '../../aws/settings';
import { possibleImages } from '../../config/expressions/settings';
import type { Deployment } from '../../records/plan';
import { grantImagePull } from '../build-image';
import { grantMirrors } from '../network';
import type { PipelineDefinition } from '../pipeline-definition';
import { failSynth } from '../synth';
import type { IWheelBucket } from '../wheel-bucket';
import type { WheelPipelineProps } from '../wheel-pipeline-props';
import { pathAsset } from './assets';
import { addressOf, channelsOf, createWorkBucket } from './buckets';
import { Builds } from './builds';
import { checkProps, checkSharing, DEFAULT_TIMEOUT } from './checks';
import { RunMachine } from './run-machine';
import { PipelineSecrets } from './secrets';
import { Steps } from './steps';

export interface PipelineParts {
  readonly channels: Record<string, IWheelBucket>;
  readonly workBucket: s3.IBucket;
  readonly secrets: PipelineSecrets;
  readonly builds: Builds;
  readonly steps: Steps;
  readonly stateMachine: sfn.StateMachine;
  readonly timeout: Duration;
  /** The sizes and fleets whose quotas `gpu-wheels doctor` checks. Triggers add theirs. */
  readonly computes: Set<string>;
}

/** Makes the resources of a pipeline under `scope`, and grants each what it needs of the others. */
export function assemble(scope: Construct, props: WheelPipelineProps): PipelineParts {
  const pipeline = props.definition._pipeline;
  checkProps(scope, pipeline, props);
  for (const warning of props.definition._warnings)
    Annotations.of(scope).addWarningV2('cdk-gpu-wheels:definition', warning);
  const channels = channelsOf(scope, pipeline, props);
  const workBucket = props.workBucket ?? createWorkBucket(scope, 'Work', props);
  const secrets = new PipelineSecrets(scope, 'Secrets', pipeline, props);
  const builds = new Builds(scope, 'Builds', { ...props, pipeline, workBucket });
  const fleets = Object.values(props.fleets ?? {}).map(({ fleet }) => fleet);
  checkSharing(scope, { role: props.role ?? builds.jobRole, workBucket, fleets }, props.untrusted ?? false);
  const addresses = Object.fromEntries(
    Object.entries(channels).map(([name, channel]) => [name, addressOf(scope, channel)]),
  );
  const deployment: Deployment = {
    host: 'aws',
    description: pipeline.text,
    limits: limitsOf(props),
    pathSources: stagePathSources(scope, props.definition, builds.prepareRole),
    channels: addresses,
    secrets: secrets.bound,
    ...builds.bindings,
    accountId: Stack.of(scope).account,
    untrusted: props.untrusted ?? false,
    cpuOnly: false,
    maxGpuMinutes: props.maxGpuMinutes,
    env: props.env,
  };
  const { backends } = builds;
  const { maxConcurrency = DEFAULT_CONCURRENCY, timeout = DEFAULT_TIMEOUT, encryptionKey } = props;
  const steps = new Steps(scope, 'Steps', { ...props, deployment, workBucket, backends, maxConcurrency });
  const { stateMachine } = new RunMachine(scope, 'Run', { steps, backends, maxConcurrency, timeout, encryptionKey });

  const computes = new Set(builds.machines.flatMap(({ name, instance }) => (instance ? [] : name)));
  const instances = builds.machines.flatMap(({ name, instance, spot }) => (instance ? { name, instance, spot } : []));
  const parts = { channels, workBucket, secrets, builds, steps, stateMachine, timeout, computes };
  grantAccess(parts, props);
  if (props.outputs === false) return parts;
  const { limits } = deployment;
  createOutputs(scope, computes, {
    stateMachineArn: stateMachine.stateMachineArn,
    planFunction: steps.plan.functionName,
    workStore: workBucket.s3UrlForObject(),
    logGroup: builds.logGroup.logGroupName,
    channels: addresses,
    secrets: [...secrets.ids],
    repository: limits && {
      url: limits.repository.url,
      branch: limits.repository.ref,
      file: limits.file,
      sources: Object.keys(limits.sources),
    },
    ...(instances.length > 0 && { instances }),
  });
  return parts;
}

/** A channel that the pipeline is given may be other teams' too, so there the projects always have a limit. */
function limitsOf({ definition, channels, timeout = DEFAULT_TIMEOUT }: WheelPipelineProps): Deployment['limits'] {
  const own = definition._limits;
  return own && { ...own, projects: own.projects ?? (channels && [own.name]), timeoutSeconds: timeout.toSeconds() };
}

/** Gives the address of each `path` source's zip, which `reader` alone may read. */
function stagePathSources(
  scope: Construct,
  { _pipeline, _folder }: PipelineDefinition,
  reader: iam.IGrantable,
): Record<string, string> {
  const parent = new Construct(scope, 'Sources');
  const addresses = [..._pipeline.sources].flatMap(([name, source]) => {
    if (source.kind !== 'path') return [];
    if (Token.isUnresolved(source.path)) failSynth(scope, `The path of "${name}" is a token. Give the folder itself.`);
    const asset = pathAsset(parent, name, resolve(_folder, source.path), source.paths);
    asset.bucket.grantRead(reader, asset.s3ObjectKey);
    return [[name, `s3://${asset.s3BucketName}/${asset.s3ObjectKey}`]];
  });
  return Object.fromEntries(addresses);
}

/** All access to what lies outside the work bucket. docs/reference/roles.md shows it as a table. */
function grantAccess(
  { channels, secrets, builds, steps, stateMachine }: PipelineParts,
  props: WheelPipelineProps,
): void {
  const { prepareRole, jobRole } = builds;
  secrets.grantToPrepare(prepareRole);
  secrets.grantToJobs(jobRole);
  for (const role of [prepareRole, jobRole]) {
    grantImagePull(role, props.definition._limits?.images ?? possibleImages(props.definition._pipeline));
    for (const repository of props.repositories ?? []) repository.grantPull(role);
    grantMirrors(role, props.env);
  }
  // When a run tests published wheels (`from`), Plan looks them up and `prepare` fetches them.
  for (const reader of [steps.plan, prepareRole]) {
    for (const channel of Object.values(channels)) channel.grantRead(reader);
    for (const bucket of props.fromBuckets ?? []) bucket.grantRead(reader);
  }
  for (const channel of props.untrusted ? [] : Object.values(channels)) {
    channel.grantRead(steps.next);
    channel.grantPublish(steps.conclude);
  }
  steps.watch(stateMachine);
}

/** `computes` is read at synthesis, since a trigger may still add to it. */
function createOutputs(
  scope: Construct,
  computes: ReadonlySet<string>,
  manifest: Omit<StackManifest, 'computes'>,
): void {
  const output = (id: string, value: string, description: string): CfnOutput =>
    new CfnOutput(scope, id, { value, description });
  output('StateMachineArn', manifest.stateMachineArn, 'Each execution is a run');
  output('WorkStore', manifest.workStore, 'Reports, logs and the cache');
  output('LogGroup', manifest.logGroup, 'The logs of builds');
  for (const [name, { location, indexUrl }] of Object.entries(manifest.channels)) {
    const title = name.replace(/^./, (initial) => initial.toUpperCase());
    output(`Channel${title}`, location, `Where the channel ${name} is stored`);
    output(`IndexUrl${title}`, indexUrl, `The pip index of the channel ${name}`);
  }
  const produce = (): string => Stack.of(scope).toJsonString({ ...manifest, computes: [...computes] });
  output('Manifest', Lazy.string({ produce }), 'What the gpu-wheels command reads');
}
