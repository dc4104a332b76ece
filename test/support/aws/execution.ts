// Stands in for Step Functions. A library interprets the definition; task tokens and the history's length are kept here.
import { randomUUID } from 'node:crypto';
import { StateMachine } from 'aws-local-stepfunctions';
import { statesError } from './functions';

// The interpreter needs it, and Node 20 lacks it.
(Promise as any).withResolvers ??= () => {
  const resolvers: any = {};
  resolvers.promise = new Promise((resolve, reject) => Object.assign(resolvers, { resolve, reject }));
  return resolvers;
};

const BUILD = 'arn:aws:states:::codebuild:startBuild.sync';
const JOB = 'arn:aws:states:::batch:submitJob.sync';
const PARK = 'arn:aws:states:::lambda:invoke.waitForTaskToken';
/** The interpreter has one context for all states, so each task's own token is put in afterwards. */
const TOKEN = '<token>';
/** How long nothing but parks must have gone on for their timeout to come. */
const STILL_MILLISECONDS = 100;
/** AWS lets a task with no timeout run on. The interpreter would end it after a minute, which a real build can take. */
const LONGEST_TEST_SECONDS = 600;

export interface Services {
  invoke(functionArn: string, event: unknown): Promise<unknown>;
  startBuild(request: any): Promise<unknown>;
  submitJob?(request: any): Promise<unknown>;
}

interface Park {
  seconds: number;
  resolve(output: unknown): void;
  reject(error: Error): void;
}

export class Execution {
  /** The task states that were tried, in order. */
  readonly tasks: string[] = [];
  /** The length of the history: one event for the start and one for the end, and those of the states. */
  events = 2;
  woken = 0;
  timedOut = 0;
  readonly ended: Promise<{ status: string; output?: string; error?: string; cause?: string }>;
  readonly abort: () => void;

  private readonly parks = new Map<string, Park>();
  private busy = 0;
  private clock?: NodeJS.Timeout;

  constructor(
    definition: any,
    input: unknown,
    arn: string,
    private readonly services: Services,
  ) {
    const tasks = taskStates(definition);
    for (const [, state] of tasks.filter(([, { TimeoutSecondsPath }]) => TimeoutSecondsPath)) {
      // The interpreter would look for it in the parameters, where AWS looks in the state's input.
      state.Parameters['Seconds.$'] = state.TimeoutSecondsPath;
      delete state.TimeoutSecondsPath;
    }
    for (const [, state] of tasks) state.TimeoutSeconds ??= LONGEST_TEST_SECONDS;
    // An execution that is under way starts in the middle, and the states before that would count as unreachable.
    const validationOptions = { noValidate: definition.StartAt !== 'Plan' };
    // A task that is left waiting by an abort would keep the interpreter's timer, and so the test process, alive.
    const aborted = (Promise as any).withResolvers();
    const handler = (name: string, resource: string) => (request: any) =>
      Promise.race([this.task(name, resource, request), aborted.promise]);
    const { result, abort, eventLogs } = new StateMachine(definition, { validationOptions }).run(input as any, {
      context: { Execution: { Id: arn, Name: arn.split(':').at(-1)! }, Task: { Token: TOKEN } },
      overrides: {
        taskResourceLocalHandlers: Object.fromEntries(
          tasks.map(([name, { Resource }]) => [name, handler(name, Resource)]),
        ),
        retryIntervalOverrides: Object.fromEntries(tasks.map(([name]) => [name, 1])),
      },
    });
    void this.countStates(eventLogs);
    this.abort = () => {
      abort();
      aborted.resolve({});
    };
    this.ended = result.then(
      (output) => ({ status: 'SUCCEEDED', output: JSON.stringify(output) }),
      ({ name, cause }) =>
        name === 'ExecutionAbortedError'
          ? { status: 'ABORTED' }
          : { status: 'FAILED', error: cause.name, cause: cause.message },
    );
  }

  get parked() {
    return this.parks.size;
  }

  count(state: string) {
    return this.tasks.filter((name) => name === state).length;
  }

  /** `SendTaskSuccess`. False if the task has ended. */
  wake(token: string, output: string) {
    this.parks.get(token)?.resolve(JSON.parse(output));
    const wasParked = this.parks.delete(token);
    if (wasParked) this.woken++;
    return wasParked;
  }

  /** A try is scheduled, started and ended. One that goes on after its call is also submitted. */
  private task(name: string, resource: string, request: any): Promise<any> {
    this.tasks.push(name);
    this.events += [BUILD, JOB, PARK].includes(resource) ? 4 : 3;
    if (resource === PARK) return this.park(request);
    const { Seconds: _, ...parameters } = request;
    if (resource === BUILD) return this.during(() => this.services.startBuild(parameters));
    if (resource === JOB) return this.during(() => this.services.submitJob!(parameters));
    return this.during(() => this.services.invoke(resource, request));
  }

  private async park({ FunctionName, Payload, Seconds: seconds }: any) {
    expect(seconds).toBeGreaterThan(0);
    const token = randomUUID();
    const ended = new Promise((resolve, reject) => this.parks.set(token, { seconds, resolve, reject }));
    const event = JSON.parse(JSON.stringify(Payload).replace(TOKEN, token));
    await this.during(() => this.services.invoke(FunctionName, event)).catch((error) => {
      this.parks.delete(token);
      throw error;
    });
    return ended;
  }

  /** Time stands still while anything but a park is going on, and then jumps to the first timeout. */
  private async during(work: () => Promise<unknown>) {
    clearTimeout(this.clock);
    this.busy++;
    try {
      return await work();
    } finally {
      if (--this.busy === 0) this.clock = setTimeout(() => this.timeOut(), STILL_MILLISECONDS);
    }
  }

  private timeOut() {
    const [[token, park] = []] = [...this.parks].sort(([, a], [, b]) => a.seconds - b.seconds);
    if (!token || !park) return;
    this.parks.delete(token);
    this.timedOut++;
    park.reject(statesError('States.Timeout', ''));
  }

  /** A state is entered and exited. A Map, and each of its iterations, is also started and ended. */
  private async countStates(events: AsyncIterable<any>) {
    for await (const { type, state } of events) {
      if (type === 'StateEntered') this.events += state.type === 'Map' ? 4 : 2;
      if (type === 'MapIterationStarted') this.events += 2;
    }
  }
}

export function taskStates({ States }: any): [string, any][] {
  return Object.entries<any>(States).flatMap(([name, state]): [string, any][] => {
    if (state.Type === 'Map') return taskStates(state.ItemProcessor);
    return state.Type === 'Task' ? [[name, state]] : [];
  });
}
