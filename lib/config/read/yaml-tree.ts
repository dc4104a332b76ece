import * as yaml from 'yaml';
import { quote } from '../../base/quote';
import { MAX_DEPTH } from '../../base/values';
import { checkInvisible } from '../check/slips';
import type { Findings } from '../findings';
import { MAX_DESCRIPTION_BYTES, TOO_DEEP, TOO_LARGE } from '../limits';
import type { Mapping, Path, Scalar, Tree } from '../tree';
import { CURLY_QUOTES, parseYaml } from './parse-yaml';

/** Reads YAML 1.2, and so JSON too. */
export function readYaml(text: string, findings: Findings): Tree {
  if (Buffer.byteLength(text) > MAX_DESCRIPTION_BYTES) findings.stop([], 'limit', TOO_LARGE);
  if (text.includes('\0')) findings.stop([], 'syntax', 'The text holds NUL characters. Save the file as UTF-8.');
  const lines = new yaml.LineCounter();
  const document = parseYaml(text.replace(/^\ufeff/, '').replace(/\r\n?/g, '\n'), lines, findings);
  return new TreeBuilder(document, lines, findings).build(document.contents, [], 0);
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
