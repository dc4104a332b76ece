// Runs a synthesised stack the way AWS will, from nothing but its assembly.
import { randomUUID } from 'node:crypto';
import {
  CreateBucketCommand,
  GetObjectCommand,
  ListObjectsV2Command,
  PutObjectCommand,
  type S3Client,
} from '@aws-sdk/client-s3';
import type { App, Stack } from 'aws-cdk-lib';
import { serve } from '../servers';
import { publishAssets } from './assets';
import { type Build, newBuild, runBuild } from './builds';
import { Execution } from './execution';
import { startFunction, statesError } from './functions';
import { startGateway } from './gateway';
import { allows } from './policies';
import { ACCOUNT, REGION, ResolvedStack } from './resolve';

export interface Faults {
  /** Called for each `StartBuild`. It throws to refuse the start. */
  onStart?(request: any): void;
  /** Takes the place of the buildspec when it gives a promise. `really` runs the buildspec after all. */
  insteadOfBuild?(build: Build, really: () => Promise<void>): Promise<unknown> | undefined;
  /** Delivers each call of a function twice. */
  twice?: boolean;
  /** Tells Conclude's first call that it is nearly out of time. */
  hurried?: boolean;
  /** Answers each `SendTaskSuccess`, and wakes no one. */
  losesWakeUps?: boolean;
  /** The name and the definition of an execution that began under another release. */
  name?: string;
  definition?: object;
}

export class Account {
  readonly builds: Build[] = [];
  readonly notices: { Subject: string; Message: string }[] = [];
  readonly functions = new Map<string, ReturnType<typeof startFunction>>();
  /** The last that was started. */
  execution!: Execution;
  private faults: Faults = {};
  gateway!: Awaited<ReturnType<typeof startGateway>>;
  private assets!: Map<string, string>;

  private constructor(
    readonly stack: ResolvedStack,
    private readonly s3: S3Client,
  ) {}

  static async deploy(moto: { endpoint: string; s3(): S3Client }, source: Stack, parameters?: Record<string, string>) {
    const assembly = (source.node.root as App).synth();
    const stack = new ResolvedStack(assembly.getStackByName(source.stackName).template, parameters, randomUUID());
    const account = new Account(stack, moto.s3());
    const buckets = [
      `cdk-hnb659fds-assets-${ACCOUNT}-${REGION}`,
      ...stack.all('AWS::S3::Bucket').map(({ name }) => name),
    ];
    for (const Bucket of buckets) await account.s3.send(new CreateBucketCommand({ Bucket }));
    account.assets = await publishAssets(account.s3, assembly.directory, stack);
    account.gateway = await startGateway(moto.endpoint, {
      allows: (role, action, resource) => allows(stack, role, action, resource),
      answer: (action, input) => account.answer(action, input),
    });
    for (const { name, Properties } of stack.all('AWS::Lambda::Function')) {
      const code = account.assets.get(`${Properties.Code.S3Bucket}/${Properties.Code.S3Key}`)!;
      account.functions.set(name, startFunction(code, Properties, account.platform(Properties.Role)));
    }
    return account;
  }

  async close() {
    await Promise.all([...this.functions.values()].map((running) => running.stop()));
    this.gateway.close();
  }

  /** Runs an execution to its end, and delivers the event of that end to the stack's rule. */
  async execute(input: unknown = {}, faults: Faults = {}) {
    const machine = this.stack.find('AWS::StepFunctions::StateMachine');
    const { name = randomUUID(), definition = this.stack.definition } = faults;
    const executionArn = `arn:aws:states:${REGION}:${ACCOUNT}:execution:${machine.name}:${name}`;
    const stateMachineArn = this.stack.output('StateMachineArn');
    const startDate = Date.now();
    this.builds.length = 0;
    this.notices.length = 0;
    this.faults = faults;
    this.execution = new Execution(definition, input, executionArn, {
      invoke: (functionArn, event) => this.invoke(functionArn, event),
      startBuild: (request) => this.build(request),
    });
    const end = await this.execution.ended;
    const detail = { executionArn, stateMachineArn, name, startDate, ...end };
    await this.deliver(detail);
    return detail;
  }

  async deliver(detail: any) {
    const { EventPattern, Targets } = this.stack.find('AWS::Events::Rule', 'RunEnded').Properties;
    for (const [key, values] of Object.entries<any>(EventPattern.detail)) expect(values).toContain(detail[key]);
    await this.functions.get(Targets[0].Arn.split(':').at(-1))!.invoke({ detail });
  }

  /** `location` is an output of the stack. */
  async read(location: string, Key: string) {
    const Bucket = this.stack.output(location).slice('s3://'.length);
    return Buffer.from(await (await this.s3.send(new GetObjectCommand({ Bucket, Key }))).Body!.transformToByteArray());
  }

  async list(location: string) {
    const Bucket = this.stack.output(location).slice('s3://'.length);
    const { Contents = [] } = await this.s3.send(new ListObjectsV2Command({ Bucket }));
    return Contents.map(({ Key, ETag }) => ({ key: Key!, version: ETag }));
  }

  async summary({ name }: { name: string }) {
    return JSON.parse(`${await this.read('WorkStore', `runs/${name}/summary.json`)}`);
  }

  /** Writes as no role does: what an earlier release left. */
  async write(location: string, Key: string, Body: Buffer) {
    await this.s3.send(new PutObjectCommand({ Bucket: this.stack.output(location).slice('s3://'.length), Key, Body }));
  }

  private async invoke(functionArn: string, event: unknown) {
    this.asMachine('lambda:InvokeFunction', functionArn);
    const running = this.functions.get(functionArn.split(':').at(-1)!)!;
    if (this.faults.hurried && this.execution.count('Conclude') === 1) return running.invoke(event, 1000);
    if (this.faults.twice) await running.invoke(event);
    return running.invoke(event);
  }

  private async build(request: any) {
    const { faults } = this;
    const project = this.stack.all('AWS::CodeBuild::Project').find(({ name }) => name === request.ProjectName)!;
    this.asMachine('codebuild:StartBuild', `arn:aws:codebuild:${REGION}:${ACCOUNT}:project/${project.name}`);
    faults.onStart?.(request);
    const build = newBuild(project, request);
    this.builds.unshift(build);
    const { ServiceRole, Source } = project.Properties;
    this.record(ServiceRole, 's3:GetObject', `arn:aws:s3:::${Source.Location}`);
    const really = async () =>
      runBuild(project, build, this.assets.get(Source.Location)!, await this.buildPlatform(ServiceRole));
    await (faults.insteadOfBuild?.(build, really) ?? really());
    const described = { Build: { Id: build.id, BuildStatus: build.buildStatus } };
    if (build.buildStatus !== 'SUCCEEDED') throw statesError('States.TaskFailed', JSON.stringify(described));
    return described;
  }

  private asMachine(action: string, resource: string) {
    this.record(this.stack.find('AWS::StepFunctions::StateMachine').Properties.RoleArn, action, resource);
  }

  /** A call that a service makes with a role of the stack. */
  private record(roleArn: string, action: string, resource: string) {
    const role = roleArn.split('/').at(-1)!;
    this.gateway.calls.push({ role, action, resource, allowed: allows(this.stack, role, action, resource) });
  }

  /** What AWS itself sets, and the way to the gateway. */
  private platform(roleArn: string) {
    return {
      AWS_REGION: REGION,
      AWS_DEFAULT_REGION: REGION,
      AWS_ACCESS_KEY_ID: roleArn.split('/').at(-1),
      AWS_SECRET_ACCESS_KEY: 'testing',
      AWS_ENDPOINT_URL: this.gateway.endpoint,
      AWS_EC2_METADATA_DISABLED: 'true',
    };
  }

  /** A build has no keys in its variables: it asks an endpoint for them. */
  private async buildPlatform(roleArn: string) {
    const { AWS_ACCESS_KEY_ID: AccessKeyId, AWS_SECRET_ACCESS_KEY: SecretAccessKey, ...rest } = this.platform(roleArn);
    const keys = { AccessKeyId, SecretAccessKey, Token: 'testing', Expiration: '2100-01-01T00:00:00Z' };
    const { url } = await serve((_, response) => response.end(JSON.stringify(keys)));
    return { ...rest, AWS_CONTAINER_CREDENTIALS_FULL_URI: url };
  }

  private answer(action: string, input: any) {
    const described = ({ id, buildStatus, startTime, environment }: Build) => ({
      id,
      buildStatus,
      startTime,
      environment,
    });
    switch (action) {
      case 'codebuild:ListBuildsForProject':
        return { ids: this.builds.map(({ id }) => id).filter((id) => id.startsWith(`${input.projectName}:`)) };
      case 'codebuild:BatchGetBuilds':
        return { builds: this.builds.filter(({ id }) => input.ids.includes(id)).map(described) };
      case 'codebuild:StopBuild':
        this.builds.find(({ id }) => id === input.id)!.buildStatus = 'STOPPED';
        return {};
      case 'states:GetExecutionHistory':
        return { events: [{ id: this.execution.events }] };
      case 'states:SendTaskSuccess':
        if (this.faults.losesWakeUps || this.execution.wake(input.taskToken, input.output)) return {};
        return statesError('TaskTimedOut', 'The task has been closed');
      case 'sns:Publish':
        this.notices.push(input);
        return '<PublishResponse><PublishResult><MessageId>1</MessageId></PublishResult></PublishResponse>';
      default:
        return undefined;
    }
  }
}
