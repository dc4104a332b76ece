// Runs a synthesised stack the way AWS will, from nothing but its assembly.
import { randomUUID } from 'node:crypto';
import { CreateBucketCommand, GetObjectCommand, ListObjectsV2Command, type S3Client } from '@aws-sdk/client-s3';
import type { App, Stack } from 'aws-cdk-lib';
import { StateMachine } from 'aws-local-stepfunctions';
import { serve } from '../servers';
import { publishAssets } from './assets';
import { type Build, newBuild, runBuild } from './builds';
import { startFunction, statesError } from './functions';
import { startGateway } from './gateway';
import { allows } from './policies';
import { ACCOUNT, REGION, ResolvedStack } from './resolve';

// The interpreter needs it, and Node 20 lacks it.
(Promise as any).withResolvers ??= () => {
  const resolvers: any = {};
  resolvers.promise = new Promise((resolve, reject) => Object.assign(resolvers, { resolve, reject }));
  return resolvers;
};

export interface Faults {
  /** Called for each `StartBuild`. It throws to refuse the start. */
  onStart?(request: any): void;
  /** Takes the place of the buildspec when it gives a promise. */
  insteadOfBuild?(build: Build, stopExecution: () => void): Promise<unknown> | undefined;
  /** Delivers each call of a function twice. */
  twice?: boolean;
  /** Tells Conclude's first call that it is nearly out of time. */
  hurried?: boolean;
}

export class Account {
  readonly builds: Build[] = [];
  readonly notices: { Subject: string; Message: string }[] = [];
  readonly functions = new Map<string, ReturnType<typeof startFunction>>();
  /** The states that the last execution called, in order. */
  steps: string[] = [];
  historyEvents = 0;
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
    const name = randomUUID();
    const executionArn = `arn:aws:states:${REGION}:${ACCOUNT}:execution:${machine.name}:${name}`;
    const stateMachineArn = this.stack.output('StateMachineArn');
    const startDate = Date.now();
    const { definition } = this.stack;
    const tasks = taskStates(definition);
    this.steps = [];
    const execution = new StateMachine(definition).run(input as any, {
      context: { Execution: { Id: executionArn, Name: name } },
      overrides: {
        taskResourceLocalHandlers: Object.fromEntries(
          tasks.map(([state, { Resource }]) => [
            state,
            (request: any) => this.task(state, Resource, request, faults, () => execution.abort()),
          ]),
        ),
        retryIntervalOverrides: Object.fromEntries(tasks.map(([state]) => [state, 1])),
      },
    });
    const end: { status: string; output?: string; error?: string; cause?: string } = await execution.result.then(
      (output) => ({ status: 'SUCCEEDED', output: JSON.stringify(output) }),
      ({ name, cause }) =>
        name === 'ExecutionAbortedError'
          ? { status: 'ABORTED' }
          : { status: 'FAILED', error: cause.name, cause: cause.message },
    );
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

  private async task(state: string, resource: string, request: any, faults: Faults, stop: () => void) {
    const first = !this.steps.includes(state);
    this.steps.push(state);
    if (resource === 'arn:aws:states:::codebuild:startBuild.sync') return this.build(request, faults, stop);
    this.asMachine('lambda:InvokeFunction', resource);
    const running = this.functions.get(resource.split(':').at(-1)!)!;
    if (faults.hurried && first && state === 'Conclude') return running.invoke(request, 1000);
    if (faults.twice) await running.invoke(request);
    return running.invoke(request);
  }

  private async build(request: any, faults: Faults, stop: () => void) {
    const project = this.stack.all('AWS::CodeBuild::Project').find(({ name }) => name === request.ProjectName)!;
    this.asMachine('codebuild:StartBuild', `arn:aws:codebuild:${REGION}:${ACCOUNT}:project/${project.name}`);
    faults.onStart?.(request);
    const build = newBuild(project, request);
    this.builds.unshift(build);
    const { ServiceRole, Source } = project.Properties;
    this.record(ServiceRole, 's3:GetObject', `arn:aws:s3:::${Source.Location}`);
    await (faults.insteadOfBuild?.(build, stop) ??
      runBuild(project, build, this.assets.get(Source.Location)!, await this.buildPlatform(ServiceRole)));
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
        return { events: [{ id: this.historyEvents }] };
      case 'sns:Publish':
        this.notices.push(input);
        return '<PublishResponse><PublishResult><MessageId>1</MessageId></PublishResult></PublishResponse>';
      default:
        return undefined;
    }
  }
}

export function taskStates({ States }: any): [string, any][] {
  return Object.entries<any>(States).flatMap(([name, state]): [string, any][] => {
    if (state.Type === 'Map') return taskStates(state.ItemProcessor);
    return state.Type === 'Task' ? [[name, state]] : [];
  });
}
