import { PhysicalName, Token } from 'aws-cdk-lib';
import * as codebuild from 'aws-cdk-lib/aws-codebuild';
import * as iam from 'aws-cdk-lib/aws-iam';
import type { Construct } from 'constructs';
import { secondarySourceId } from '../../base/aws-names';
import type { Pipeline } from '../../config/pipeline';
import { failSynth } from '../synth';
import type { WheelPipelineProps } from '../wheel-pipeline-props';

const MAX_SECONDARY_SOURCES = 12;

export interface ConnectedSource {
  readonly source: codebuild.ISource;
  /** The ARN of its connection. */
  readonly connection: string;
}

/** No program can ask a connection for a token, so CodeBuild itself has to check these sources out. */
export function connectedSources(
  scope: Construct,
  pipeline: Pipeline,
  connections: WheelPipelineProps['connections'],
): ConnectedSource[] {
  const connected = [...pipeline.sources].flatMap(([name, source]) => {
    if (source.kind !== 'git' || source.connection === undefined) return [];
    const repository =
      gitHubRepository(source.url) ??
      failSynth(scope, `The source "${name}" has a connection, but is not on github.com. Give it a secret instead.`);
    const options = { identifier: secondarySourceId(name), fetchSubmodules: true, reportBuildStatus: false };
    const connection = connectionArnOf(scope, source.connection, connections);
    return [{ source: codebuild.Source.gitHub({ ...repository, ...options }), connection }];
  });
  if (connected.length > MAX_SECONDARY_SOURCES) {
    failSynth(scope, `At most ${MAX_SECONDARY_SOURCES} sources can have a connection. Give the others a secret.`);
  }
  return connected;
}

/** The ARN that a source's `connection` stands for. */
export function connectionArnOf(scope: Construct, name: string, bound: Readonly<Record<string, string>> = {}): string {
  const arn = new Map(Object.entries(bound)).get(name) ?? name;
  if (arn.startsWith('arn:') || Token.isUnresolved(arn)) return arn;
  return failSynth(scope, `The connection "${name}" has no ARN. Bind the name to one in connections.`);
}

/** Has CodeBuild check `source` out through CodeConnections, for which the CDK has no prop. */
export function throughConnection(source: codebuild.ISource, connectionArn: string): codebuild.ISource {
  return {
    type: source.type,
    identifier: source.identifier,
    badgeSupported: false,
    bind(scope, project) {
      const config = source.bind(scope, project);
      const auth = { type: 'CODECONNECTIONS', resource: connectionArn };
      return { ...config, sourceProperty: { ...config.sourceProperty, auth } };
    },
  };
}

/**
 * A role for CodeBuild that may use these connections. CodeBuild tries them when the project is made, so the right is
 * part of the role itself: the role's default policy names the project, and so comes too late.
 */
export function createBuildRole(scope: Construct, id: string, connectionArns: readonly string[] = []): iam.Role {
  // A connection made before the service was renamed keeps the old prefix.
  const actions = ['codeconnections', 'codestar-connections'].flatMap((service) =>
    ['GetConnection', 'GetConnectionToken', 'UseConnection'].map((action) => `${service}:${action}`),
  );
  const statements = [new iam.PolicyStatement({ actions, resources: [...new Set(connectionArns)] })];
  return new iam.Role(scope, id, {
    roleName: PhysicalName.GENERATE_IF_NEEDED,
    assumedBy: new iam.ServicePrincipal('codebuild.amazonaws.com'),
    inlinePolicies: connectionArns.length > 0 ? { Connections: new iam.PolicyDocument({ statements }) } : undefined,
  });
}

/** The owner and name of a repository on github.com. */
export function gitHubRepository(url: string): { owner: string; repo: string } | undefined {
  const [, owner, repo] =
    /^(?:https:\/\/(?:www\.)?|(?:ssh:\/\/)?git@)github\.com[/:]([^/]+)\/([^/]+?)(?:\.git)?\/?$/i.exec(url) ?? [];
  return owner && repo ? { owner, repo } : undefined;
}
