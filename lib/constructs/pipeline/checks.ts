import { Annotations, Duration, Token } from 'aws-cdk-lib';
import type { IConstruct } from 'constructs';
import { MAX_LANES } from '../../aws/limits';
import { suggest } from '../../base/diagnostics';
import type { Pipeline } from '../../config/pipeline';
import { isFolder } from '../../config/sources';
import { failSynth } from '../fail-synth';
import { checkNetwork } from '../placement';
import type { WheelPipelineProps } from '../wheel-pipeline-props';

/** A file that a run reuses from the work store has at least 15 days before it expires, so a run must end sooner. */
const MAX_RUN_DAYS = 14;
export const DEFAULT_TIMEOUT = Duration.days(3);
/** In most accounts, CodeBuild queues this many builds even when the quota is only 1. */
export const DEFAULT_CONCURRENCY = 5;

/** Refuses props that are out of range, or that would be ignored. */
export function checkProps(scope: IConstruct, pipeline: Pipeline, props: WheelPipelineProps): void {
  const { maxConcurrency = 1, maxGpuMinutes = 0, timeout = DEFAULT_TIMEOUT } = props;
  if ([maxConcurrency, maxGpuMinutes].some(Token.isUnresolved) || timeout.isUnresolved()) {
    failSynth(scope, 'maxConcurrency, maxGpuMinutes and timeout cannot be tokens. Give the values themselves.');
  }
  if (!Number.isInteger(maxConcurrency) || maxConcurrency < 1 || maxConcurrency > MAX_LANES) {
    failSynth(scope, `maxConcurrency is ${maxConcurrency}. Give a whole number from 1 to ${MAX_LANES}.`);
  }
  if (!Number.isFinite(maxGpuMinutes) || maxGpuMinutes < 0) {
    failSynth(scope, `maxGpuMinutes is ${maxGpuMinutes}. Give 0 or more, or leave it out for no limit.`);
  }
  checkTimeout(scope, pipeline, timeout);
  if (props.notifyOnSuccess && !props.notificationTopic) {
    failSynth(scope, 'notifyOnSuccess has no topic to notify. Give notificationTopic as well.');
  }
  if (props.notificationTopic?.fifo) {
    failSynth(scope, 'notificationTopic is a FIFO topic, which delivers to queues alone. Give a standard one.');
  }
  checkNetwork(scope, props);
  warnOfFolders(scope, pipeline);

  const computes = new Set(pipeline.jobs.map(({ compute }) => compute));
  for (const prop of ['fleets', 'batchComputes'] as const) {
    for (const name of Object.keys(props[prop] ?? {}).filter((name) => !computes.has(name))) {
      failSynth(scope, `${prop} binds "${name}", but no job has that compute. ${suggest(name, computes)}`);
    }
  }
}

/** Not an error, since a file that is written for a laptop should synthesise too. */
function warnOfFolders(scope: IConstruct, { sources }: Pipeline): void {
  for (const [name, source] of sources) {
    if (source.kind !== 'git' || Token.isUnresolved(source.url) || !isFolder(source.url)) continue;
    const message = `The url of the source "${name}" is a folder, which CodeBuild cannot reach. Give its https:// address.`;
    Annotations.of(scope).addWarningV2('cdk-gpu-wheels:folder-url', message);
  }
}

function checkTimeout(scope: IConstruct, pipeline: Pipeline, timeout: Duration): void {
  if (timeout.toDays({ integral: false }) > MAX_RUN_DAYS) {
    failSynth(scope, `timeout is ${timeout.toHumanString()}. Give at most ${MAX_RUN_DAYS} days.`);
  }
  const longer = pipeline.jobs.find(({ timeoutSeconds }) => timeoutSeconds > timeout.toSeconds());
  if (longer) {
    const allowed = Duration.seconds(longer.timeoutSeconds).toHumanString();
    failSynth(scope, `timeout is ${timeout.toHumanString()}, but ${longer.id} alone may take ${allowed}. Raise it.`);
  }
}
