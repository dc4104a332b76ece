import { CodedError, InputError } from '../base/errors';
import { validatePipeline } from '../config/validate';
import { validateWithin } from '../plan/limits';
import { completePlan, draftPlan, plan } from '../plan/plan';
import { Deployment, type RunPlan } from '../records/plan';
import { openStore } from '../store/open';
import { readRecord } from '../store/records';
import { runContext, setting, variable } from './environment';
import { BAD_INPUT } from './limits';
import { bindingVariable, DeploymentFile, fillTemplate, type JsonTemplate, type StackOpinion } from './settings';

interface RunEvent {
  readonly runId: string;
  /** The input of the execution, unchecked. */
  readonly input: unknown;
  /** Creates no run. `gpu-wheels start` asks this before it starts an execution. */
  readonly checkOnly?: boolean;
}

export type PlanEvent =
  | RunEvent
  /** The lanes of this run's provisional plan have ended. */
  | { readonly complete: string }
  /** The text of a pipeline file, on which `gpu-wheels validate` and `start` want the stack's opinion. */
  | { readonly description: string; readonly checkOnly: true };

export interface PlanAnswer {
  readonly status: 'planned' | 'provisional' | 'duplicate' | 'valid';
  readonly runId: string;
  /** The numbers of the run's lanes. */
  readonly lanes?: readonly number[];
}

export async function planStep(event: PlanEvent): Promise<PlanAnswer | StackOpinion> {
  if ('description' in event) return opinionOn(event.description, await readDeployment());
  // Lane 0 has ended, and a lane never starts again.
  if ('complete' in event) return answerOf(await completePlan(runContext(), event.complete), 1);
  const { runId, input, checkOnly } = event;
  try {
    const request = { runId, input, deployment: await readDeployment() };
    if (checkOnly) {
      await draftPlan(runContext(), request);
      return { status: 'valid', runId };
    }
    const planned = await plan(runContext(), request);
    return planned ? answerOf(planned, 0) : { status: 'duplicate', runId };
  } catch (error) {
    throw error instanceof InputError ? new CodedError(BAD_INPUT, error.message) : error;
  }
}

function answerOf({ id: runId, graph, provisional }: RunPlan, firstLane: number): PlanAnswer {
  // `prepare` needs a lane even if no job is selected.
  const length = Math.min(Number(setting('LANES')), Math.max(1, graph.jobs.length));
  const lanes = Array.from({ length }, (_, at) => firstLane + at);
  return { status: provisional ? 'provisional' : 'planned', runId, lanes };
}

function opinionOn(text: string, deployment: Deployment): StackOpinion {
  const { limits, description } = deployment;
  if (limits) return { diagnostics: [...validateWithin(text, { ...deployment, limits }).diagnostics] };
  const { pipeline, diagnostics } = validatePipeline(text);
  return { diagnostics: [...diagnostics], runsAnother: pipeline?.text !== description };
}

async function readDeployment(): Promise<Deployment> {
  const assets = openStore(`s3://${setting('DEPLOYMENT_BUCKET')}`);
  const file = await readRecord(assets, setting('DEPLOYMENT_KEY'), DeploymentFile);
  if (!file) {
    const place = `${assets.location}/${setting('DEPLOYMENT_KEY')}`;
    throw new CodedError('environment', `The pipeline's description, ${place}, is gone. Deploy the stack again.`);
  }
  const fill = (template: JsonTemplate): string => fillTemplate(template, (hole) => variable(bindingVariable(hole)));
  return Deployment.parse({ ...JSON.parse(fill(file.surroundings)), description: fill(file.description) });
}
