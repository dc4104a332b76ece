import * as yaml from 'yaml';
import { MAX_DEPTH } from '../../base/values';
import type { Findings } from '../findings';
import { MAX_VALUES, TOO_DEEP, TOO_MANY_VALUES } from '../limits';

type ErrorSource = number | readonly [number, ...number[]] | { readonly offset: number };

export const CURLY_QUOTES =
  'Curly quotes do not work as quotes in YAML. Replace them with straight ones, or put straight ones around them if they are part of the text.';

/** The one document of a text. The first syntax error ends the check. */
export function parseYaml(text: string, lines: yaml.LineCounter, findings: Findings): yaml.Document.Parsed {
  const lineAt = (offset: number): number => lines.linePos(offset).line;
  const reject = (offset: number, code: yaml.ErrorCode, message: string): never => {
    const line = lineAt(offset);
    const source = text.slice(lines.lineStarts[line - 1], lines.lineStarts[line]).slice(0, 1000);
    return findings.stop([], 'syntax', `${message.slice(0, 200)}. ${syntaxFix(code, source)}`, line);
  };
  // Repeated keys are found later: the library's own search for them takes quadratic time.
  const composer = new yaml.Composer({ schema: 'core', intAsBigInt: true, uniqueKeys: false, resolveKnownTags: false });
  // Only the first error is kept. Later ones mostly follow from it, and building a million Error objects takes minutes.
  let problem: Parameters<typeof reject> | undefined;
  Object.assign(composer, {
    onError(source: ErrorSource, code: yaml.ErrorCode, message: string, isWarning?: boolean): void {
      const offset = typeof source === 'number' ? source : 'offset' in source ? source.offset : source[0];
      if (!isWarning || code === 'TAG_RESOLVE_FAILED') problem ??= [offset, code, message];
    },
  });

  let first: yaml.Document.Parsed | undefined;
  for (const document of composer.compose(tokensOf(text, lines, findings), true, text.length)) {
    const { contents, errors, range } = document;
    if (problem) reject(...problem);
    for (const { pos, code, message } of errors) reject(pos[0], code, message);
    if (first && !(yaml.isScalar(contents) && contents.value === null)) {
      findings.stop([], 'syntax', 'A second YAML document starts here. Keep one.', lineAt(range[0]));
    }
    first ??= document;
  }
  return first ?? findings.stop([], 'syntax', 'The description is empty.');
}

function syntaxFix(code: yaml.ErrorCode, line: string): string {
  if (code === 'TAB_AS_INDENT' || /^ *\t/.test(line)) return 'Indent with spaces.';
  if (/[“„‘]/.test(line)) return CURLY_QUOTES;
  if (/[[{].*\$\{\{/.test(line)) return 'Inside [ ] or { }, put a value that holds ${{ }} in quotes.';
  if (line.includes('\u00a0')) return 'This line holds a no-break space. Type an ordinary one in its place.';
  if (line.startsWith('```')) return 'Remove the Markdown fence.';
  if (/^\s*\/[/*]/.test(line)) return 'A comment starts with "#".';
  if (code === 'TAG_RESOLVE_FAILED') return 'Put a value that starts with "!" in quotes.';
  return 'Check the indentation, and put a value that holds ": " or starts with punctuation in quotes.';
}

/** Drives the parser by hand, to refuse deep nesting and endless lists before they have cost time, stack or memory. */
function* tokensOf(text: string, lines: yaml.LineCounter, findings: Findings): Generator<yaml.CST.Token> {
  const parser = new yaml.Parser(lines.addNewLine);
  lines.addNewLine(0);
  let [values, previous] = [0, ''];
  for (const lexeme of new yaml.Lexer().lex(text)) {
    for (const token of parser.next(lexeme)) {
      yield token;
      if (token.type === 'error') return;
    }
    // Each of these tokens starts a value, unless a closing bracket follows it.
    if (/^[-:,[{]$/.test(lexeme)) values++;
    else if (/^[\]}]$/.test(lexeme) && /^[,[{]$/.test(previous)) values--;
    previous = lexeme.trim() || previous;
    if (values > MAX_VALUES) findings.stop([], 'limit', TOO_MANY_VALUES, lines.lineStarts.length);
    if (parser.stack.length > 2 * MAX_DEPTH) findings.stop([], 'limit', TOO_DEEP, lines.lineStarts.length);
  }
  yield* parser.end();
}
