import { plainText } from './text';

/** Text that is HTML already. Whatever else is put into an `html` template is escaped. */
export class Markup {
  constructor(readonly text: string) {}
}

export type Content = Markup | string | number | false | undefined | readonly Content[];

export function html(literals: TemplateStringsArray, ...values: Content[]): Markup {
  return new Markup(literals.map((literal, index) => literal + render(values[index])).join(''));
}

function render(content: Content): string {
  if (content === undefined || content === false) return '';
  if (content instanceof Markup) return content.text;
  if (typeof content === 'object') return content.map(render).join('');
  return plainText(String(content)).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}
