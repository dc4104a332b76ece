import * as yaml from 'yaml';
import { quote } from '../base/quote';
import { MAX_DEPTH } from '../base/values';
import type { Findings } from './findings';
import { MAX_DESCRIPTION_BYTES } from './limits';
import type { Mapping, Path, Scalar, Tree } from './tree';

type ErrorSource = number | readonly [number, ...number[]] | { readonly offset: number };

const TOO_DEEP = `Values are nested more than ${MAX_DEPTH} deep. Flatten them.`;

/** Reads YAML 1.2, and so JSON too. */
export function readYaml(text: string, findings: Findings): Tree {
  if (Buffer.byteLength(text) > MAX_DESCRIPTION_BYTES) {
    findings.stop([], 'limit', 'The description is larger than 1 MB. Move long scripts and data into a source.');
  }
  if (text.includes('\0')) findings.stop([], 'syntax', 'The text holds NUL characters. Save the file as UTF-8.');
  const lines = new yaml.LineCounter();
  const document = parse(text.replace(/^\ufeff/, '').replace(/\r\n?/g, '\n'), lines, findings);
  return new TreeBuilder(document, lines, findings).build(document.contents, [], 0);
}

function parse(text: string, lines: yaml.LineCounter, findings: Findings): yaml.Document.Parsed {
  const lineAt = (offset: number): number => lines.linePos(offset).line;
  const refuse = (offset: number, code: yaml.ErrorCode, message: string): never => {
    const line = lineAt(offset);
    const source = text.slice(lines.lineStarts[line - 1], lines.lineStarts[line]).slice(0, 1000);
    return findings.stop([], 'syntax', `${message.slice(0, 200)}. ${syntaxFix(code, source)}`, line);
  };
  // Repeated keys are found later: the library's own search for them takes quadratic time.
  const composer = new yaml.Composer({ schema: 'core', intAsBigInt: true, uniqueKeys: false, resolveKnownTags: false });
  // What follows a syntax error is mostly its echo, and an Error object for each of a million takes minutes.
  let problem: Parameters<typeof refuse> | undefined;
  Object.assign(composer, {
    onError(source: ErrorSource, code: yaml.ErrorCode, message: string, isWarning?: boolean): void {
      const offset = typeof source === 'number' ? source : 'offset' in source ? source.offset : source[0];
      if (!isWarning || code === 'TAG_RESOLVE_FAILED') problem ??= [offset, code, message];
    },
  });

  let first: yaml.Document.Parsed | undefined;
  for (const document of composer.compose(tokensOf(text, lines, findings), true, text.length)) {
    const { contents, errors, range } = document;
    if (problem) refuse(...problem);
    for (const { pos, code, message } of errors) refuse(pos[0], code, message);
    if (first && !(yaml.isScalar(contents) && contents.value === null)) {
      findings.stop([], 'syntax', 'A second YAML document starts here. Keep one.', lineAt(range[0]));
    }
    first ??= document;
  }
  return first ?? findings.stop([], 'syntax', 'The description is empty.');
}

function syntaxFix(code: yaml.ErrorCode, line: string): string {
  if (code === 'TAB_AS_INDENT') return 'Indent with spaces.';
  if (/[[{].*\$\{\{/.test(line)) return 'Inside [ ] or { }, put a value that holds ${{ }} in quotes.';
  if (line.includes('\u00a0')) return 'This line holds a no-break space. Type an ordinary one in its place.';
  if (line.startsWith('```')) return 'Remove the Markdown fence.';
  if (/^\s*\/[/*]/.test(line)) return 'A comment starts with "#".';
  if (code === 'TAG_RESOLVE_FAILED') return 'Put a value that starts with "!" in quotes.';
  return 'Check the indentation, and put a value that holds ": " or starts with punctuation in quotes.';
}

/** Drives the parser by hand, to refuse deep nesting before it has cost time or stack. */
function* tokensOf(text: string, lines: yaml.LineCounter, findings: Findings): Generator<yaml.CST.Token> {
  const parser = new yaml.Parser(lines.addNewLine);
  lines.addNewLine(0);
  for (const lexeme of new yaml.Lexer().lex(text)) {
    for (const token of parser.next(lexeme)) {
      yield token;
      if (token.type === 'error') return;
    }
    if (parser.stack.length > 2 * MAX_DEPTH) findings.stop([], 'limit', TOO_DEEP, lines.lineStarts.length);
  }
  yield* parser.end();
}

/** Copies a document with its aliases and merge keys expanded, for as long as the copy stays within the limits. */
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
    if (!yaml.isCollection(node)) return this.scalar(node, line);
    if (depth >= MAX_DEPTH) this.findings.stop(path.slice(0, 4), 'limit', TOO_DEEP, line);
    this.spend(2, line);
    if (yaml.isMap(node)) return this.mapping(node, path, depth + 1, line);
    return { kind: 'list', items: node.items.map((item, at) => this.build(item, [...path, at], depth + 1)), line };
  }

  private scalar(node: unknown, line: number | undefined): Scalar {
    const value = yaml.isScalar(node) ? (node.value as Scalar['value']) : null;
    const written = typeof value === 'string' ? value : yaml.isScalar(node) ? (node.source ?? '') : '';
    this.spend(written.length + 1, line);
    return { kind: 'scalar', value, written, line };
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

  /** The uses of an anchor at one depth share a copy, so a bomb is counted without being built. */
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
      this.findings.stop([], 'limit', 'YAML aliases expand the description past 1 MB. Repeat less.', line);
    }
  }

  private lineOf(node: unknown): number | undefined {
    return yaml.isNode(node) && node.range ? this.lines.linePos(node.range[0]).line : undefined;
  }
}
