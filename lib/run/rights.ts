// What a run may leave behind for others: a release, and the `cacheDirs` that later builds start from. Everything that
// writes either one asks here.
import type { Pipeline } from '../config/pipeline';
import type { RunInput } from './input';
import type { Deployment, Prepared, Rights, RunPlan } from './records';

interface Run {
  readonly plan: RunPlan;
  readonly pipeline: Pipeline;
  readonly prepared?: Prepared;
}

/** Why a run with this input can never publish, whatever its sources turn out to be. */
export function obstacleOf(input: RunInput, { untrusted }: Deployment): string | undefined {
  if (untrusted) return 'this pipeline is untrusted';
  if (input.replay?.mix || input.replay?.probe) return 'it is a probe, which only looks for a cause';
  if (input.replay) return `it is a replay of run ${input.replay.run}, which only looks at the past`;
  if (input.only !== undefined) return '"only" leaves tests out';
  return input.from === undefined ? undefined : '"from" tests wheels that are already published';
}

/** Undefined for a run that publishes if it passes. */
export function whyUnpublished({ plan, prepared }: Run): string | undefined {
  const obstacle = obstacleOf(plan.input, plan.deployment);
  if (obstacle) return `Nothing was published, because ${obstacle}.`;
  if (!plan.publish) return 'Nothing was published, because the run was told not to publish.';
  const [name, stray] = Object.entries(prepared?.sources ?? {}).find(([, { standing }]) => standing === 'none') ?? [];
  return (
    stray &&
    `Nothing was published, because the commit ${stray.commit.slice(0, 12)} of ${name} is on no branch or tag of its ` +
      'repository. To publish it, merge it or push it to a branch.'
  );
}

/** The whole run counts, and not one job's sources, since a job also runs the code of the wheels that it needs. */
export function rightsOf(run: Run): Rights {
  const { plan, pipeline, prepared } = run;
  const isAtOwnRefs = Object.entries(prepared?.sources ?? {}).every(
    ([name, { standing }]) => pipeline.sources.get(name)?.kind !== 'git' || standing === 'own' || standing === 'tag',
  );
  return { publish: whyUnpublished(run) === undefined, keepCacheDirs: isAtOwnRefs && !plan.replay };
}
