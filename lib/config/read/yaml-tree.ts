import * as yaml from 'yaml';
import { quote } from '../../base/text';
import { MAX_DEPTH } from '../../base/values';
import { checkInvisible } from '../check/slips';
import type { Findings } from '../findings';
import { MAX_DESCRIPTION_BYTES, MAX_VALUES, TOO_DEEP, TOO_LARGE, TOO_MANY_VALUES } from '../limits';
import type { Mapping, Path, Scalar, Tree } from '../tree';

/** Reads YAML 1.2, and so JSON too. */
export function readYaml(text: string, findings: Findings): Tree {
  if (Buffer.byteLength(text) > MAX_DESCRIPTION_BYTES) findings.stop([], 'limit', TOO_LARGE);
  if (text.includes('\0')) findings.stop([], 'syntax', 'The text holds NUL characters. Save the file as UTF-8.');
  const lines = new yaml.LineCounter();
  const document = parseYaml(text.replace(/^\ufeff/, '').replace(/\r\n?/g, '\n'), lines, findings);
  return new TreeBuilder(document, lines, findings).build(document.contents, [], 0);
}

/**
 * Copies a document with its aliases and merge keys expanded, for as long as the copy stays within the limits. The
 * library expands them only into values that have lost their lines and spellings, and its limit on aliases bounds
 * neither size nor time unless it also refuses honest files (see bench/yaml.bench.ts).
 */
class TreeBuilder {
  private readonly targets = new Map<yaml.Alias, yaml.Node | undefined>();
  private readonly copies = new Map<string, { tree: Tree; size: number }>();
  private size = 0;

  constructor(
    document: yaml.Document,
    private readonly lines: yaml.LineCounter,
    private readonly findings: Findings,
  ) {
    const anchors = new Map<string, yaml.Node>();
    yaml.visit(document, {
      Node: (_, node) => {
        if (yaml.isAlias(node)) this.targets.set(node, anchors.get(node.source));
        else if (node.anchor) anchors.set(node.anchor, node);
      },
    });
  }

  build(node: unknown, path: Path, depth: number, line = this.lineOf(node)): Tree {
    if (yaml.isAlias(node)) return { ...this.expand(node, path, depth), line };
    if (!yaml.isCollection(node)) return this.scalar(node, path, line);
    if (depth >= MAX_DEPTH) this.findings.stop(path.slice(0, 4), 'limit', TOO_DEEP, line);
    this.spend(2, line);
    if (yaml.isMap(node)) return this.mapping(node, path, depth + 1, line);
    return { kind: 'list', items: node.items.map((item, at) => this.build(item, [...path, at], depth + 1)), line };
  }

  private scalar(node: unknown, path: Path, line: number | undefined): Scalar {
    const value = yaml.isScalar(node) ? (node.value as Scalar['value']) : null;
    const written = typeof value === 'string' ? value : yaml.isScalar(node) ? (node.source ?? '') : '';
    this.spend(written.length + 1, line);
    if (yaml.isScalar(node) && node.type === 'PLAIN') this.checkUnquoted(node, written, path);
    return { kind: 'scalar', value, written, line };
  }

  /** YAML takes almost anything for text, so a typing mistake in an unquoted value raises no syntax error. */
  private checkUnquoted({ range }: yaml.Scalar, text: string, path: Path): void {
    const lineAt = (end: 0 | 1): number => this.lines.linePos(range?.[end] ?? 0).line;
    if (/^[“”„‘’]/.test(text)) this.findings.stop(path, 'syntax', `In ${quote(text)}: ${CURLY_QUOTES}`, lineAt(0));
    checkInvisible(text, path, this.findings);
    if (text.includes(' ') && lineAt(1) > lineAt(0)) {
      const message = `Lines ${lineAt(0)} to ${lineAt(1)} are joined into one. Start the value with "|" to keep the line breaks, or with ">" if you want the lines joined.`;
      this.findings.warn(path, 'joined-lines', message);
    }
  }

  private mapping(node: yaml.YAMLMap, path: Path, depth: number, line: number | undefined): Mapping {
    const members = new Map<string, Tree>();
    const own = new Set<string>();
    for (const pair of node.items) {
      const key = this.build(pair.key, path, depth);
      if (key.kind !== 'scalar') {
        this.findings.error(path, 'syntax', 'A key must be text. Write an expression as "${{ name }}".', key.line);
      } else if (key.written === '<<' && yaml.isScalar(pair.key) && pair.key.type === 'PLAIN') {
        this.merge(this.build(pair.value, path, depth), members, path);
      } else if (pair.value === null && node.flow) {
        const fix = 'Put a space after each ":", and quotes around a value that holds a comma.';
        this.findings.stop(path, 'syntax', `${quote(key.written)} is read as a key with no value. ${fix}`, key.line);
      } else if (own.has(key.written)) {
        const message = `${quote(key.written)} is already on line ${members.get(key.written)?.line}. Keep one.`;
        this.findings.error([...path, key.written], 'duplicate-key', message, key.line);
      } else {
        own.add(key.written);
        members.set(key.written, this.build(pair.value, [...path, key.written], depth, key.line));
      }
    }
    return { kind: 'mapping', members, line };
  }

  private merge(given: Tree, members: Map<string, Tree>, path: Path): void {
    for (const tree of given.kind === 'list' ? given.items : [given]) {
      if (tree.kind !== 'mapping') {
        this.findings.error(path, 'syntax', '"<<" takes a mapping, such as *defaults, or a list of them.', tree.line);
      } else for (const [key, member] of tree.members) if (!members.has(key)) members.set(key, member);
    }
  }

  /**
   * Aliases of one anchor at one depth share a copy, so the size of a "billion laughs" file is found without building
   * it.
   */
  private expand(alias: yaml.Alias, path: Path, depth: number): Tree {
    const target = this.targets.get(alias);
    if (!target) {
      const message = `There is no anchor ${quote(`&${alias.source}`)} above. Put a value that starts with "*" in quotes.`;
      this.findings.stop(path, 'syntax', message, this.lineOf(alias));
    }
    const key = `${target.range}@${depth}`;
    const copy = this.copies.get(key);
    if (copy) {
      this.spend(copy.size, this.lineOf(alias));
      return copy.tree;
    }
    const before = this.size;
    const tree = this.build(target, path, depth);
    this.copies.set(key, { tree, size: this.size - before });
    return tree;
  }

  private spend(size: number, line: number | undefined): void {
    this.size += size;
    if (this.size > MAX_DESCRIPTION_BYTES) {
      this.findings.stop(
        [],
        'limit',
        'YAML aliases expand the description past 1 MB. Use fewer aliases, or smaller anchors.',
        line,
      );
    }
  }

  private lineOf(node: unknown): number | undefined {
    return yaml.isNode(node) && node.range ? this.lines.linePos(node.range[0]).line : undefined;
  }
}

type ErrorSource = number | readonly [number, ...number[]] | { readonly offset: number };

const CURLY_QUOTES =
  'Curly quotes do not work as quotes in YAML. Replace them with straight ones, or put straight ones around them if they are part of the text.';

/** The one document of a text. The first syntax error ends the check. */
function parseYaml(text: string, lines: yaml.LineCounter, findings: Findings): yaml.Document.Parsed {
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
