import { InputError } from '../base/errors';
import { parseTemplate } from './expressions';
import { imageProblem } from './formats';
import type { Job, Pipeline } from './pipeline';
import { fillText, fixedValue } from './template';

/** Past this many images for one cell, a parameter is taken to be free. */
const MAX_CHOICES = 100;

/** A job's image as a run with these parameters names it, before its tag is pinned. */
export function resolveImage({ id, template }: Job, parameters: Readonly<Record<string, string>>): string | undefined {
  if (template.description.image === undefined) return undefined;
  const values = new Map(Object.entries(parameters));
  const image = fillText(template.description.image, (expression) =>
    expression.kind === 'Parameters' ? values.get(expression.name) : fixedValue(expression, template.matrix)?.written,
  );
  const problem = image === undefined ? 'It names a parameter that has no value.' : imageProblem(image);
  if (problem) throw new InputError(`The image of ${id}: ${problem}`, 'bad-expression');
  return image;
}

/** Every image that any run could pull, with `*` for a parameter that may be anything. */
export function possibleImages({ jobs, parameters }: Pipeline): string[] {
  const images = jobs.flatMap(({ template: { description, matrix } }) => {
    if (description.image === undefined) return [];
    const parts = parseTemplate(description.image);
    const names = new Set(
      parts.flatMap((part) => (typeof part !== 'string' && part.kind === 'Parameters' ? part.name : [])),
    );
    let choices = [new Map<string, string>()];
    for (const name of names) {
      const { allowed = ['*'] } = parameters.get(name) ?? {};
      const values = choices.length * allowed.length > MAX_CHOICES ? ['*'] : allowed;
      choices = choices.flatMap((chosen) => values.map((value) => new Map(chosen).set(name, value)));
    }
    return choices.flatMap(
      (chosen) =>
        fillText(description.image ?? '', (expression) =>
          expression.kind === 'Parameters' ? chosen.get(expression.name) : fixedValue(expression, matrix)?.written,
        ) ?? [],
    );
  });
  return [...new Set(images)].sort();
}
