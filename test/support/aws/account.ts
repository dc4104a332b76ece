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
import { faultsOf } from './api-models';
import { publishAssets } from './assets';
import { type BatchJob, newJob, type startBatchMachine } from './batch-machine';
import { type Build, newBuild, runBuild } from './builds';
import { Execution } from './execution';
import { startFunction, statesError } from './functions';
import { startGateway } from './gateway';
import { allows } from './policies';
import { ACCOUNT, REGION, ResolvedStack } from './resolve';
import { answer } from './services';

export interface Faults {
  /** Called for each `StartBuild`. It throws to refuse the start. */
  onStart?(request: any): void;
  /** Takes the place of the buildspec when it gives a promise. `really` runs the buildspec after all. */
  insteadOfBuild?(build: Build, really: () => Promise<void>): Promise<unknown> | undefined;
  /** The same for a job of Batch, and its container. */
  insteadOfJob?(job: BatchJob, really: () => Promise<void>): Promise<unknown> | undefined;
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
  readonly jobs: BatchJob[] = [];
  /** What runs the jobs of Batch, if the stack has any. */
  machine?: Awaited<ReturnType<typeof startBatchMachine>>;
  /** By their codes. Any other quota is ample. */
  quotas: Record<string, number> = {};
  /** Newest first, as `DescribeExecution` gives them. */
  readonly executions: { executionArn: string; status: string }[] = [];
  /** Those begun by `StartExecution`. The caller can see one end before the event of that end has been handled. */
  readonly started: Promise<unknown>[] = [];
  readonly notices: { Subject: string; Message: string }[] = [];
  readonly functions = new Map<string, ReturnType<typeof startFunction>>();
  /** The last that was started. */
  execution!: Execution;
  faults: Faults = {};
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
      answer: (action, input) => answer(account, action, input),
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
    this.jobs.length = 0;
    this.notices.length = 0;
    this.faults = faults;
    this.execution = new Execution(definition, input, executionArn, {
      invoke: (functionArn, event) => this.invoke(functionArn, event),
      startBuild: (request) => this.build(request),
      submitJob: (request) => this.submit(request),
    });
    const described = { executionArn, name, status: 'RUNNING', startDate: startDate / 1000 };
    this.executions.unshift(described);
    const end = await this.execution.ended;
    Object.assign(described, end);
    const detail = { executionArn, stateMachineArn, name, startDate, ...end };
    await this.deliver(detail);
    return detail;
  }

  private async deliver(detail: any) {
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
    this.asMachine('codebuild:StartBuild', `arn:aws:codebuild:${REGION}:${ACCOUNT}:project/${project.name}`, request);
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

  private async submit(request: any) {
    const { Properties } = this.stack
      .all('AWS::Batch::JobDefinition')
      .find(({ name }) => name === request.JobDefinition)!;
    expect(this.stack.all('AWS::Batch::JobQueue').map((it) => it.Properties.JobQueueName)).toContain(request.JobQueue);
    // A queue with fair turns refuses a job that lacks either.
    expect([request.ShareIdentifier, Properties.SchedulingPriority]).toEqual([
      expect.stringMatching(/^[A-Za-z0-9]+$/),
      1,
    ]);
    for (const resource of [`job-queue/${request.JobQueue}`, `job-definition/${request.JobDefinition}:1`]) {
      this.asMachine('batch:SubmitJob', `arn:aws:batch:${REGION}:${ACCOUNT}:${resource}`, request);
    }
    const job = newJob(request);
    this.jobs.push(job);
    const really = async () => {
      const [StartedAt, platform] = [Date.now(), await this.buildPlatform(Properties.ContainerProperties.JobRoleArn)];
      const ExitCode = await this.machine!.run(Properties, job, platform);
      job.status = ExitCode === 0 ? 'SUCCEEDED' : 'FAILED';
      const described = { JobId: job.jobId, StartedAt, StoppedAt: Date.now(), Container: { ExitCode } };
      if (ExitCode !== 0) throw statesError('States.TaskFailed', JSON.stringify(described));
    };
    await (this.faults.insteadOfJob?.(job, really) ?? really());
    return { JobId: job.jobId, Status: job.status };
  }

  private asMachine(action: string, resource: string, request?: object) {
    const faults = request && faultsOf(action, request, { capitalised: true });
    this.record(this.stack.find('AWS::StepFunctions::StateMachine').Properties.RoleArn, action, resource, faults);
  }

  /** A call that a service makes with a role of the stack. */
  private record(roleArn: string, action: string, resource: string, faults?: string[]) {
    const role = roleArn.split('/').at(-1)!;
    this.gateway.calls.push({ role, action, resource, allowed: allows(this.stack, role, action, resource), faults });
  }

  /** What AWS itself sets, and the way to the gateway. */
  platform(roleArn: string) {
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
}
