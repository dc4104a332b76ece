import { CloudFormationClient, DescribeStacksCommand } from '@aws-sdk/client-cloudformation';
import { InvokeCommand, type InvokeCommandOutput, LambdaClient } from '@aws-sdk/client-lambda';
import {
  DescribeExecutionCommand,
  type DescribeExecutionOutput,
  paginateListExecutions,
  SFNClient,
  StartExecutionCommand,
  StopExecutionCommand,
} from '@aws-sdk/client-sfn';
import { STSClient } from '@aws-sdk/client-sts';
import { backendOf } from '../../aws/backends';
import { errorMessage } from '../../aws/conclude-step';
import { BAD_INPUT } from '../../aws/limits';
import type { PlanEvent } from '../../aws/plan-step';
import { StackManifest, type StackOpinion } from '../../aws/settings';
import { mapConcurrently } from '../../base/collections';
import { CodedError, InputError, messageOf, suggest } from '../../base/errors';
import { tryJson } from '../../base/json';
import { loadSummary } from '../../engine/summarise';
import { newRunId } from '../../plan/plan';
import { readPlan } from '../../plan/runs';
import type { RunInput } from '../../records/input';
import type { AttemptAddress, RunContext } from '../../records/layout';
import type { RunSummary } from '../../records/summary';
import { linksInto, type StoreLinks } from '../../report/words';
import { awsClientConfig } from '../../store/aws';
import { openStore } from '../../store/open';
import { note } from '../output';
import type { Host, LogReader } from './host';

const STATUSES = {
  RUNNING: 'running',
  PENDING_REDRIVE: 'running',
  SUCCEEDED: 'passed',
  FAILED: 'failed',
  ABORTED: 'stopped',
  TIMED_OUT: 'timed-out',
} as const;

type Execution = Pick<DescribeExecutionOutput, 'status' | 'startDate' | 'stopDate' | 'cause'>;

/** A deployed pipeline. A run is an execution of its state machine, and has the execution's name. */
export class AwsHost implements Host {
  readonly context: RunContext;
  readonly name: string;
  readonly store = undefined;
  readonly links: StoreLinks;
  readonly pollMilliseconds = 3000;
  private readonly sfn = new SFNClient(awsClientConfig());
  /** For a moment after an execution has started, Step Functions may deny that it exists. */
  private readonly justStarted = new Map<string, Execution>();

  static async open(stack: string, pipeline?: string): Promise<AwsHost> {
    const region = await requireSession();
    return new AwsHost(stack, await findManifest(stack, pipeline, region), region);
  }

  private constructor(
    private readonly stack: string,
    readonly manifest: StackManifest,
    region: string,
  ) {
    this.links = linksInto(manifest.workStore, region);
    this.name = `the stack ${stack}`;
    this.context = { work: openStore(manifest.workStore), openStore, now: () => new Date() };
  }

  async start(input: RunInput): Promise<string> {
    const name = newRunId(this.context.now());
    await this.check(name, input);
    const { stateMachineArn } = this.manifest;
    const { startDate } = await this.sfn
      .send(new StartExecutionCommand({ stateMachineArn, name, input: JSON.stringify(input) }))
      .catch(failedTo(`start a run of ${this.name}`));
    this.justStarted.set(name, { status: 'RUNNING', startDate });
    return name;
  }

  /** Lists executions rather than records, since a run whose input was refused has none. */
  async runs(limit: number): Promise<RunSummary[]> {
    const found: RunSummary[] = [];
    // Pages come newest first.
    const paging = { client: this.sfn, pageSize: Math.min(limit, 100) };
    for await (const { executions = [] } of paginateListExecutions(paging, {
      stateMachineArn: this.manifest.stateMachineArn,
    })) {
      const summaries = await mapConcurrently(executions, 8, ({ name = '' }) => this.summary(name));
      found.push(...summaries.filter((summary) => summary !== undefined));
      if (found.length >= limit) break;
    }
    return found.slice(0, limit);
  }

  async summary(runId: string): Promise<RunSummary | undefined> {
    // The execution is read first, so that the records are never older than its status.
    const execution = await this.execution(runId);
    const summary = await loadSummary(this.context, runId);
    if (!summary) return execution && this.unplanned(runId, execution);
    const status = STATUSES[execution?.status ?? 'FAILED'];
    if (summary.status !== 'running' || status === 'running') return summary;
    const reason = execution
      ? `The execution ended as ${execution.status}. ${errorMessage(execution.cause ?? '')}`.trim()
      : 'Its execution no longer exists.';
    const ended = await loadSummary(this.context, runId, status, reason);
    return ended && { endedAt: execution?.stopDate?.toISOString(), ...ended };
  }

  async stop(runId: string): Promise<void> {
    await this.sfn
      .send(new StopExecutionCommand({ executionArn: this.executionArn(runId), cause: 'gpu-wheels stop' }))
      .catch(failedTo(`stop the run ${runId}`));
  }

  liveLog(address: AttemptAddress): LogReader {
    const { work } = this.context;
    const { logGroup } = this.manifest;
    let read: LogReader | undefined;
    return async function* () {
      if (!read) {
        const { graph, startedAt } = await readPlan(work, address.runId);
        const { machine } = graph.jobs[address.ordinal - 1] ?? graph.prepare;
        read = backendOf(machine).liveLog(logGroup, address, new Date(startedAt));
      }
      try {
        yield* read();
      } catch (error) {
        failedTo(`read the log group ${logGroup}`)(error);
      }
    };
  }

  channelLocation(name: string): string {
    const channels = new Map(Object.entries(this.manifest.channels));
    const location = channels.get(name)?.location;
    if (location !== undefined) return location;
    throw new InputError(`The stack ${this.stack} has no channel "${name}". ${suggest(name, channels.keys())}`);
  }

  /**
   * Has the deployed Plan function check the input, since only it knows the pipeline as deployed. A mistake is then
   * reported here, and does not start a run that fails and sends a notice.
   */
  private async check(runId: string, input: RunInput): Promise<void> {
    const answer = await this.askPlan({ runId, input, checkOnly: true }).catch((error: unknown) =>
      note(`The input cannot be checked first, so the run will check it: ${messageOf(error)}`),
    );
    if (!answer?.FunctionError) return;
    const { errorType, errorMessage } = JSON.parse(answer.Payload?.transformToString() ?? '{}');
    if (errorType === BAD_INPUT) throw new InputError(errorMessage);
    failedTo('plan the run')(errorMessage);
  }

  /** What the stack makes of the text of a pipeline file. */
  async opinionOn(description: string): Promise<StackOpinion> {
    const failed = failedTo(`have ${this.name} check the file`);
    const { FunctionError, Payload } = await this.askPlan({ description, checkOnly: true }).catch(failed);
    const text = Payload?.transformToString() ?? '{}';
    const opinion: Partial<StackOpinion> = FunctionError ? {} : JSON.parse(text);
    const { diagnostics = failed(`${errorMessage(text)} If an earlier release deployed it, deploy it again`) } =
      opinion;
    return { ...opinion, diagnostics };
  }

  private askPlan(event: PlanEvent): Promise<InvokeCommandOutput> {
    const request = { FunctionName: this.manifest.planFunction, Payload: JSON.stringify(event) };
    return new LambdaClient(awsClientConfig()).send(new InvokeCommand(request));
  }

  private async execution(runId: string): Promise<Execution | undefined> {
    const described = await this.sfn
      .send(new DescribeExecutionCommand({ executionArn: this.executionArn(runId) }))
      .catch(absentOn('ExecutionDoesNotExist'))
      .catch(failedTo(`read the run ${runId}`));
    // Once Step Functions has shown the execution, a later denial is real and means that the stack is gone.
    if (described) this.justStarted.delete(runId);
    return described ?? this.justStarted.get(runId);
  }

  private executionArn(runId: string): string {
    return `${this.manifest.stateMachineArn.replace(':stateMachine:', ':execution:')}:${runId}`;
  }

  /**
   * Sums up an execution that has no records. Undefined if it succeeded: its trigger came twice, or its records have
   * expired.
   */
  private unplanned(id: string, execution: Execution): RunSummary | undefined {
    const status = STATUSES[execution.status ?? 'FAILED'];
    if (status === 'passed') return undefined;
    return {
      id,
      pipeline: this.stack,
      host: 'aws',
      status,
      reason: errorMessage(execution.cause ?? '') || undefined,
      startedAt: (execution.startDate ?? this.context.now()).toISOString(),
      endedAt: execution.stopDate?.toISOString(),
      channel: '',
      cpuOnly: false,
      parameters: {},
      sources: {},
      jobs: [],
      published: [],
      withheld: [],
      warnings: [],
      usage: { gpuMinutes: 0, savedGpuMinutes: 0, cacheHits: 0, dollars: 0, unpriced: [] },
    };
  }
}

/** Finds the region and the credentials before the first request, which would fail less clearly. Gives the region. */
export async function requireSession(): Promise<string> {
  const { config } = new STSClient(awsClientConfig());
  const profile = process.env.AWS_PROFILE;
  await config.credentials().catch((error: unknown) => {
    const advice = profile
      ? `Check that the profile exists (aws configure list-profiles), or sign in: aws sso login --profile ${profile}`
      : 'Sign in (aws configure, or aws sso login), or choose a profile with --profile.';
    const problem = `There are no AWS credentials${profile ? ` for the profile "${profile}"` : ''}`;
    throw new InputError(`${problem}. ${advice}\n(${messageOf(error)})`, 'no-credentials');
  });
  return config.region().catch(() => {
    throw new InputError(
      'No AWS region is set. Give --region, set AWS_REGION, or add one to the profile.',
      'no-region',
    );
  });
}

/** For `.catch`: an error of this name means that the thing is not there. */
export function absentOn(name: string): (error: unknown) => undefined {
  return (error) => {
    if (Object(error).name !== name) throw error;
    return undefined;
  };
}

/** For `.catch`: says what we were doing, since the SDK's messages do not. */
export function failedTo(action: string): (error: unknown) => never {
  return (cause) => {
    const stale = /ExpiredToken|InvalidClientTokenId|UnrecognizedClient/.test(Object(cause).name);
    const advice = stale ? ' Sign in to AWS again.' : '';
    throw new CodedError('aws', `Cannot ${action}: ${messageOf(cause).replace(/\.$/, '')}.${advice}`, { cause });
  };
}

/** The manifest that a `WheelPipeline` puts among the outputs of its stack. */
export async function findManifest(name: string, pipeline: string | undefined, region: string): Promise<StackManifest> {
  const missing = `There is no stack "${name}" in ${region}. Check the name, --region and --profile, or run cdk deploy.`;
  if (name === '') throw new InputError(missing, 'no-such-stack');
  const { Stacks: [stack] = [] } = await new CloudFormationClient(awsClientConfig())
    .send(new DescribeStacksCommand({ StackName: name }))
    .catch((error: unknown) => {
      if (/does not exist|failed to satisfy/.test(messageOf(error))) throw new InputError(missing, 'no-such-stack');
      return failedTo(`read the stack ${name} in ${region}`)(error);
    });

  const pipelines = (stack?.Outputs ?? []).flatMap(({ OutputKey = '', OutputValue = '' }) => {
    const manifest = OutputKey.includes('Manifest') ? StackManifest.safeParse(tryJson(OutputValue)).data : undefined;
    return manifest ? [{ id: OutputKey.slice(0, OutputKey.lastIndexOf('Manifest')), manifest }] : [];
  });
  if (pipelines.length === 0) {
    throw new InputError(`The stack ${name} (${stack?.StackStatus}) has no WheelPipeline among its outputs.`);
  }
  // An output's key is the construct's path without its punctuation.
  const wanted = pipeline?.replace(/[^A-Za-z0-9]/g, '').toLowerCase();
  const [found, another] = pipelines.filter(({ id }) => wanted === undefined || id.toLowerCase() === wanted);
  if (found && !another) return found.manifest;
  const ids = pipelines.map(({ id }) => id).join(', ');
  throw new InputError(`Choose one of the pipelines of the stack ${name} with --pipeline: ${ids}.`);
}
