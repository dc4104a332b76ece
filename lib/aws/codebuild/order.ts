import { secondarySourceId } from '../../base/secondary-source';
import { attemptName } from '../../run';
import { runnerVariables, type Start } from '../backend';
import { MAX_BUILD_MINUTES } from './limits';

/** The runner enforces the job's timeout itself. This margin lets it start up, and store its log and result. */
const TIMEOUT_MARGIN_MINUTES = 15;

/** What the state that starts a build reads from the lane's `order`. */
export interface BuildOrder {
  readonly project: string;
  readonly timeoutMinutes: number;
  readonly variables: readonly { Name: string; Type: 'PLAINTEXT'; Value: string }[];
  readonly logStream: string;
  /** Whether the run has no other build on this machine. */
  readonly alone: boolean;
  /** What CodeBuild checks out for the sources that have a `connection`. Never empty. */
  readonly sourceVersions?: readonly { SourceIdentifier: string; SourceVersion: string }[];
}

export function buildOrder({ address, task, alone }: Start, project: string): BuildOrder {
  const sourceVersions = Object.entries(task.kind === 'prepare' ? task.sources : {}).flatMap(([name, source]) =>
    source.kind === 'git' && source.connection !== undefined && source.ref !== undefined
      ? [{ SourceIdentifier: secondarySourceId(name), SourceVersion: source.ref }]
      : [],
  );
  return {
    project,
    timeoutMinutes: Math.min(MAX_BUILD_MINUTES, Math.ceil(task.timeoutSeconds / 60) + TIMEOUT_MARGIN_MINUTES),
    variables: Object.entries(runnerVariables(address)).map(([Name, Value]) => ({ Name, Type: 'PLAINTEXT', Value })),
    logStream: `${address.runId}/${attemptName(address)}`,
    alone,
    ...(sourceVersions.length > 0 && { sourceVersions }),
  };
}
