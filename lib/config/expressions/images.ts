import { InputError } from '../../base/errors';
import { imageProblem } from '../../base/image-reference';
import type { Job, Pipeline } from '../pipeline';
import { parseTemplate } from './parse';
import { fillText, fixedValue } from './template';

/** If a parameter's allowed values would give one cell more images than this, it is treated as having any value. */
const MAX_CHOICES = 100;

/** Text of a job as it stands before any job has run; undefined if it names more than the matrix and the parameters. */
export function resolveEarly(
  text: string,
  { template }: Job,
  parameters: Readonly<Record<string, string>>,
): string | undefined {
  const values = new Map(Object.entries(parameters));
  return fillText(text, (expression) =>
    expression.kind === 'Parameters' ? values.get(expression.name) : fixedValue(expression, template.matrix)?.written,
  );
}

/** A job's image as a run with these parameters names it, before its tag is pinned. */
export function resolveImage(job: Job, parameters: Readonly<Record<string, string>>): string | undefined {
  const written = job.template.description.image;
  if (written === undefined) return undefined;
  const image = resolveEarly(written, job, parameters);
  const problem = image === undefined ? 'It names a parameter that has no value.' : imageProblem(image);
  if (problem) throw new InputError(`The image of ${job.id}: ${problem}`, 'bad-expression');
  return image;
}

/** Every image that any run could pull, with `*` for a parameter that may be anything. */
export function possibleImages({ jobs, parameters }: Pipeline): string[] {
  const images = jobs.flatMap((job) => {
    const { image } = job.template.description;
    if (image === undefined) return [];
    const parts = parseTemplate(image);
    const names = new Set(
      parts.flatMap((part) => (typeof part !== 'string' && part.kind === 'Parameters' ? part.name : [])),
    );
    let choices: Record<string, string>[] = [{}];
    for (const name of names) {
      const { allowed = ['*'] } = parameters.get(name) ?? {};
      const values = choices.length * allowed.length > MAX_CHOICES ? ['*'] : allowed;
      choices = choices.flatMap((chosen) => values.map((value) => ({ ...chosen, [name]: value })));
    }
    return choices.flatMap((chosen) => resolveEarly(image, job, chosen) ?? []);
  });
  return [...new Set(images)].sort();
}
