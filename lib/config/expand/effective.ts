import { fromPlain } from '../../base/plain';
import type { Value } from '../../base/values';
import { fillText, fixedValue } from '../expressions/template';
import type { Job, Pipeline } from '../pipeline';

/** A pipeline as `validate` shows it: with its defaults filled in and its matrices expanded. */
export function effectivePipeline({ text: _, jobs, ...pipeline }: Pipeline): Value {
  return fromPlain({ ...pipeline, jobs: jobs.map(effectiveJob) });
}

function effectiveJob({ template, readsResults: _, readsCommits: __, ...job }: Job): object {
  const { image } = template.description;
  return {
    ...job,
    image: image && fillText(image, (expression) => (fixedValue(expression, template.matrix) ?? expression).written),
  };
}
