import { Annotations, Duration, Reference, Resource, Stack, Token, Tokenization } from 'aws-cdk-lib';
import * as codebuild from 'aws-cdk-lib/aws-codebuild';
import * as iam from 'aws-cdk-lib/aws-iam';
import * as s3 from 'aws-cdk-lib/aws-s3';
import type { IConstruct } from 'constructs';
import { MAX_LANES } from '../../aws/limits';
import { suggest } from '../../base/errors';
import { sharedVariableProblem } from '../../config/check/job';
import { variables } from '../../config/job-keys';
import type { Pipeline } from '../../config/pipeline';
import { isFolder } from '../../config/sources';
import { checkNetwork, warnOfIsolation } from '../network';
import { failSynth } from '../synth';
import type { WheelPipelineProps } from '../wheel-pipeline-props';

/** A file that a run reuses from the work store has at least 15 days before it expires, so a run must end sooner. */
const MAX_RUN_DAYS = 14;
export const DEFAULT_TIMEOUT = Duration.days(3);

/** Refuses props that are out of range, or that would be ignored. */
export function checkProps(scope: IConstruct, pipeline: Pipeline, props: WheelPipelineProps): void {
  const { maxConcurrency = 1, maxGpuMinutes = 0, timeout = DEFAULT_TIMEOUT } = props;
  if ([maxConcurrency, maxGpuMinutes].some(Token.isUnresolved) || timeout.isUnresolved()) {
    failSynth(scope, 'maxConcurrency, maxGpuMinutes and timeout cannot be tokens. Give the values themselves.');
  }
  if (!Number.isInteger(maxConcurrency) || maxConcurrency < 1 || maxConcurrency > MAX_LANES) {
    failSynth(scope, `maxConcurrency is ${maxConcurrency}. Give a whole number from 1 to ${MAX_LANES}.`);
  }
  if (!Number.isFinite(maxGpuMinutes) || maxGpuMinutes < 0) {
    failSynth(scope, `maxGpuMinutes is ${maxGpuMinutes}. Give 0 or more, or leave it out for no limit.`);
  }
  checkTimeout(scope, pipeline, timeout);
  if (props.notifyOnSuccess && !props.notificationTopic) {
    failSynth(scope, 'notifyOnSuccess has no topic to notify. Give notificationTopic as well.');
  }
  if (props.notificationTopic?.fifo) {
    failSynth(scope, 'notificationTopic is a FIFO topic, which delivers to queues alone. Give a standard one.');
  }
  if (props.team !== undefined && !Token.isUnresolved(props.team) && !/^[!-~][ -~]{0,254}$/.test(props.team)) {
    failSynth(scope, `team is "${props.team}". CloudWatch takes a name of 1 to 255 ASCII characters.`);
  }
  checkEnv(scope, props.env ?? {});
  checkNetwork(scope, props);
  const envs = [props.env, pipeline.env, ...pipeline.jobs.map(({ template }) => template.description.env)];
  warnOfIsolation(
    scope,
    props,
    envs.flatMap((env) => Object.keys(env ?? {})),
  );
  warnOfFolders(scope, pipeline);

  const computes = new Set(pipeline.jobs.map(({ compute }) => compute));
  for (const prop of ['fleets', 'batchComputes'] as const) {
    for (const name of Object.keys(props[prop] ?? {}).filter((name) => !computes.has(name))) {
      failSynth(scope, `${prop} binds "${name}", but no job has that compute. ${suggest(name, computes)}`);
    }
  }
}

function checkEnv(scope: IConstruct, env: Record<string, string>): void {
  for (const [name, value] of Object.entries(env)) {
    const problem =
      variables.keyType.safeParse(name).error?.issues[0]?.message ??
      sharedVariableProblem(name, value) ??
      (/:\/\/[^\s/@]*:[^\s/@]+@/.test(value) ? HOLDS_PASSWORD : undefined);
    if (problem) failSynth(scope, `env.${name}: ${problem}`);
  }
}

const HOLDS_PASSWORD =
  'This address holds a password, which would be stored with the stack and with each run. ' +
  'Use a mirror that needs none from this network, or CodeArtifact, whose token the runner gets by itself.';

/** Not an error, since a file that is written for a laptop should synthesise too. */
function warnOfFolders(scope: IConstruct, { sources }: Pipeline): void {
  for (const [name, source] of sources) {
    if (source.kind !== 'git' || Token.isUnresolved(source.url) || !isFolder(source.url)) continue;
    const message = `The url of the source "${name}" is a folder, which CodeBuild cannot reach. Give its https:// address.`;
    Annotations.of(scope).addWarningV2('cdk-gpu-wheels:folder-url', message);
  }
}

function checkTimeout(scope: IConstruct, pipeline: Pipeline, timeout: Duration): void {
  if (timeout.toDays({ integral: false }) > MAX_RUN_DAYS) {
    failSynth(scope, `timeout is ${timeout.toHumanString()}. Give at most ${MAX_RUN_DAYS} days.`);
  }
  const longer = pipeline.jobs.find(({ timeoutSeconds }) => timeoutSeconds > timeout.toSeconds());
  if (longer) {
    const allowed = Duration.seconds(longer.timeoutSeconds).toHumanString();
    failSynth(scope, `timeout is ${timeout.toHumanString()}, but ${longer.id} alone may take ${allowed}. Raise it.`);
  }
}

/** Through any of these that it shares, a pull request could forge the results of the pipeline that publishes. */
interface Resources {
  readonly role: iam.IRole;
  readonly workBucket: s3.IBucket;
  readonly fleets: readonly codebuild.IFleet[];
}

/** A resource as a pipeline holds it. Several constructs can stand for one resource, so it is known by its names. */
interface Holding {
  readonly kind: string;
  readonly names: readonly string[];
  /** The account and the region, as far as the same name in another one is another resource. */
  readonly place: readonly string[];
}

const holdingsOfApps = new WeakMap<IConstruct, (Holding & { untrusted: boolean; holder: string })[]>();

/** Refuses a resource that a pipeline of the other kind, anywhere in the app, has too. */
export function checkSharing(scope: IConstruct, resources: Resources, untrusted: boolean): void {
  const earlier = holdingsOfApps.get(scope.node.root) ?? [];
  const own = holdingsOf(resources);
  for (const holding of own) {
    const other = earlier.find((each) => each.untrusted !== untrusted && isSame(each, holding));
    if (!other) continue;
    failSynth(
      scope,
      `A trusted and an untrusted pipeline have the same ${holding.kind}: this one and ${other.holder}. Give each its own.`,
    );
  }
  const holder = scope.node.path;
  holdingsOfApps.set(scope.node.root, [...earlier, ...own.map((holding) => ({ ...holding, untrusted, holder }))]);
}

function holdingsOf({ role, workBucket, fleets }: Resources): Holding[] {
  // Until `customizeRoles` is given a role's name, the CDK calls it by its id, which every pipeline's has in common.
  const awaitsName = iam.Role.isRole(role) && role.roleName === role.node.id;
  return [
    { kind: 'role', names: awaitsName ? [] : namesOf(role, role.roleName, role.roleArn), place: [role.env.account] },
    { kind: 'workBucket', names: namesOf(workBucket, workBucket.bucketName, workBucket.bucketArn), place: [] },
    ...fleets.map((fleet) => ({
      kind: 'fleet',
      names: namesOf(fleet, fleet.fleetName, fleet.fleetArn),
      // An imported fleet has the `env` of the stack that imports it.
      place: Token.isUnresolved(fleet.fleetArn)
        ? [fleet.env.region, fleet.env.account]
        : fleet.fleetArn.split(':').slice(3, 5),
    })),
  ];
}

/** An account or a region that is known only at deployment may be any. */
function isSame(one: Holding, other: Holding): boolean {
  const mayBeEqual = (a: string, b = a): boolean => a === b || Token.isUnresolved(a) || Token.isUnresolved(b);
  return (
    one.kind === other.kind &&
    one.names.some((name) => other.names.includes(name)) &&
    one.place.every((part, index) => mayBeEqual(part, other.place[index]))
  );
}

function namesOf(resource: IConstruct, ...attributes: string[]): string[] {
  const declared = declaredName(resource);
  const plain = [...attributes, declared ?? []].flat().filter((name) => !Token.isUnresolved(name));
  // IAM ignores the case of a role's name.
  return [...attributes, ...plain.map((name) => name.toLowerCase()), ...attributes.flatMap(importedValue(resource))];
}

/** The name of a resource that the app creates. Its attributes are tokens, even if it was given one. */
function declaredName({ node: { defaultChild } }: IConstruct): string | undefined {
  if (defaultChild instanceof s3.CfnBucket) return defaultChild.bucketName;
  if (defaultChild instanceof iam.CfnRole) return defaultChild.roleName;
  return defaultChild instanceof codebuild.CfnFleet ? defaultChild.name : undefined;
}

/** Each call of `Fn.importValue` gives another token, so such a name is compared as the template spells it. */
function importedValue(resource: IConstruct): (name: string) => string[] {
  return (name) => {
    if (Resource.isOwnedResource(resource) || Tokenization.reverseString(name).tokens.some(Reference.isReference))
      return [];
    const spelling = JSON.stringify(Stack.of(resource).resolve(name));
    // A logical id means something else in each stack.
    return /"Ref":"(?!AWS::)|"Fn::GetAtt"/.test(spelling) ? [] : [spelling];
  };
}
