// Through a shared role, work bucket or fleet, a pull request could forge the results of the pipeline that publishes.
import { Reference, Resource, Stack, Token, Tokenization } from 'aws-cdk-lib';
import * as codebuild from 'aws-cdk-lib/aws-codebuild';
import * as iam from 'aws-cdk-lib/aws-iam';
import * as s3 from 'aws-cdk-lib/aws-s3';
import type { IConstruct } from 'constructs';
import { failSynth } from '../fail-synth';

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
  return [
    { kind: 'role', names: namesOf(role, role.roleName, role.roleArn), place: [role.env.account] },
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
