import { Stack, Token } from 'aws-cdk-lib';
import * as iam from 'aws-cdk-lib/aws-iam';
import { type ISecret, Secret } from 'aws-cdk-lib/aws-secretsmanager';
import { Construct } from 'constructs';
import { namedSecrets } from '../../aws/settings';
import { suggest } from '../../base/errors';
import type { Pipeline } from '../../config/pipeline';
import { failSynth } from '../synth';
import type { WheelPipelineProps } from '../wheel-pipeline-props';

/** The secrets that a pipeline names, and who may read which. */
export class PipelineSecrets extends Construct {
  /** For each secret that the props bind, its name in the definition and its name or ARN in Secrets Manager. */
  readonly bound: Readonly<Record<string, string>>;
  /** The name or ARN of each secret that a run reads. */
  readonly ids: readonly string[];

  private readonly git: readonly ISecret[];
  private readonly registry: readonly ISecret[];
  private readonly job: readonly ISecret[];

  constructor(scope: Construct, id: string, pipeline: Pipeline, props: WheelPipelineProps) {
    super(scope, id);
    const { git, registry, job } = namedSecrets(pipeline);
    const given = new Map(Object.entries(props.secrets ?? {}));
    checkNames(scope, new Set([...git, ...registry, ...job]), given.keys());

    const used = [...new Set([...git, ...registry, ...(props.untrusted ? [] : job)])];
    const secrets = new Map(used.map((name, index) => [name, given.get(name) ?? this.lookUp(`${index}`, name)]));
    const among = (names: string[]): ISecret[] => [...new Set(names)].flatMap((name) => secrets.get(name) ?? []);
    this.git = among(git);
    this.registry = among(registry);
    this.job = props.untrusted ? [] : among(job);

    const shared = git.find((name) => [...this.registry, ...this.job].some((other) => other === secrets.get(name)));
    if (shared) {
      failSynth(
        scope,
        `The secret "${shared}" is a git credential, which only prepare may read, but jobs need it too. ` +
          'Keep the value for jobs or registries in a second secret.',
      );
    }
    const bound = new Map(
      [...given].flatMap(([name, secret]) => (secrets.has(name) ? [[name, this.idOf(secret)]] : [])),
    );
    this.bound = Object.fromEntries(bound);
    this.ids = used.map((name) => bound.get(name) ?? name);
  }

  /** `prepare` learns the version of a job's secret, for the cache key, and never its value. */
  grantToPrepare(role: iam.IGrantable): void {
    for (const secret of [...this.git, ...this.registry]) secret.grantRead(role);
    for (const secret of this.job) {
      iam.Grant.addToPrincipalOrResource({
        grantee: role,
        actions: ['secretsmanager:DescribeSecret'],
        resourceArns: [secret.secretFullArn ?? `${secret.secretArn}-??????`],
        resource: secret,
      });
    }
  }

  grantToJobs(role: iam.IGrantable): void {
    for (const secret of [...this.registry, ...this.job]) secret.grantRead(role);
  }

  /** Secrets Manager misreads a partial ARN whose name ends like a suffix, so a name is safer where it will do. */
  private idOf({ secretFullArn, secretArn, secretName, env }: ISecret): string {
    const { account, region } = Stack.of(this);
    return secretFullArn ?? (env.account === account && env.region === region ? secretName : secretArn);
  }

  private lookUp(id: string, name: string): ISecret {
    if (!name.startsWith('arn:')) return Secret.fromSecretNameV2(this, id, name);
    const isComplete = /-[a-z0-9]{6}$/i.test(name);
    return isComplete ? Secret.fromSecretCompleteArn(this, id, name) : Secret.fromSecretPartialArn(this, id, name);
  }
}

function checkNames(scope: Construct, named: ReadonlySet<string>, given: Iterable<string>): void {
  if ([...named].some(Token.isUnresolved)) {
    failSynth(
      scope,
      'The name of a secret is a token. Give it a plain name in the definition, and bind that in secrets.',
    );
  }
  for (const name of given) {
    if (!named.has(name)) {
      failSynth(scope, `secrets binds "${name}", but the definition names no such secret. ${suggest(name, named)}`);
    }
  }
}
