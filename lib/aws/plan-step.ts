import { CodedError, InputError } from '../base/errors';
import { draftPlan, plan } from '../plan/plan';
import { Deployment } from '../records/plan';
import { openStore } from '../store/open';
import { readRecord } from '../store/records';
import { runContext, setting, variable } from './environment';
import { BAD_INPUT } from './limits';
import { bindingVariable, DeploymentFile, fillTemplate, type JsonTemplate } from './settings';

export interface PlanEvent {
  readonly runId: string;
  /** The input of the execution, unchecked. */
  readonly input: unknown;
  /** Creates no run. `gpu-wheels start` asks this before it starts an execution. */
  readonly checkOnly?: boolean;
}

export interface PlanAnswer {
  readonly status: 'planned' | 'duplicate' | 'valid';
  readonly runId: string;
  /** The numbers of the run's lanes, from 0. */
  readonly lanes?: readonly number[];
}

export async function planStep({ runId, input, checkOnly }: PlanEvent): Promise<PlanAnswer> {
  try {
    const request = { runId, input, deployment: await readDeployment() };
    if (checkOnly) {
      await draftPlan(runContext(), request);
      return { status: 'valid', runId };
    }
    const planned = await plan(runContext(), request);
    if (!planned) return { status: 'duplicate', runId };
    // `prepare` needs a lane even if no job is selected.
    const length = Math.min(Number(setting('LANES')), Math.max(1, planned.graph.jobs.length));
    return { status: 'planned', runId, lanes: Array.from({ length }, (_, lane) => lane) };
  } catch (error) {
    throw error instanceof InputError ? new CodedError(BAD_INPUT, error.message) : error;
  }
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
