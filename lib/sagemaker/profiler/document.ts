import { codeOf, type Diagnostic, messageOf, suggest } from '../../base/errors';
import { JsonError, lineAt, parseJson } from '../../base/json';
import { quote } from '../../base/text';
import { kindOf, memberPath, type Value, type ValueMap } from '../../base/values';
import { parseLiteral } from '../python/literal';

const MAX_WARNINGS = 1000;

/** Where something stands in the user's file. */
export interface Place {
  readonly path: string;
  readonly line?: number;
}

/** Ends the reading of a file that would crash smdebug's parser, or that it would run as code. */
export class Rejection extends Error {
  constructor(
    readonly code: string,
    readonly place: Place,
    message: string,
  ) {
    super(message);
  }
}

/** What one reading of a file found: our diagnostics, and the flags that smdebug would log. */
export class Report {
  readonly diagnostics: Diagnostic[] = [];
  readonly flags = new Set<string>();

  error(code: string, place: Place, message: string): void {
    this.add('error', code, place, message);
  }

  warn(code: string, place: Place, message: string): void {
    const count = this.diagnostics.length;
    if (count < MAX_WARNINGS) this.add('warning', code, place, message);
    if (count === MAX_WARNINGS) this.add('warning', 'LIMIT', { path: '$' }, 'Further warnings are left out.');
  }

  private add(severity: Diagnostic['severity'], code: string, { path, line }: Place, message: string): void {
    this.diagnostics.push({ severity, code, path, message, ...(line === undefined ? {} : { line }) });
  }
}

// smdebug lower-cases the whole file before it parses it. To speak of the file as its author wrote it, we parse each
// text twice, lower-cased and not. Both have the same structure, so their members pair up in order.

interface Spelling {
  readonly key: string;
  readonly spelled: string;
  readonly written: Value;
  readonly line?: number;
}

type Spellings = ReadonlyMap<ValueMap, readonly Spelling[]>;
type Parse = (text: string, onMember: (object: ValueMap, key: string, offset?: number) => void) => Value;

const STRING_OR_NOT = /"[^"\\]*(?:\\.[^"\\]*)*"|[^"]+/gs;

/** One value of the file. */
export class Field implements Place {
  constructor(
    /** As smdebug sees it. */
    readonly value: Value,
    /** With the author's capitals. */
    readonly written: Value,
    private readonly spellings: Spellings,
    readonly path: string,
    readonly line?: number,
  ) {}

  /**
   * The members whose names are in `known`. Each other member gets a warning, taken from `mistakes` if it is listed
   * there.
   */
  members<Name extends string>(
    known: readonly Name[],
    report: Report,
    mistakes?: ReadonlyMap<string, { code: string; message: string }>,
  ): Partial<Record<Name, Field>> {
    const found: Partial<Record<Name, Field>> = {};
    if (!(this.value instanceof Map)) return found;
    const members = this.spellings.get(this.value) ?? [];
    const winners = new Map(members.map((member) => [member.key, member]));
    for (const member of members) {
      const { key, spelled, written, line = this.line } = member;
      const field = new Field(
        this.value.get(key) ?? null,
        written,
        this.spellings,
        memberPath(this.path, spelled),
        line,
      );
      const winner = winners.get(key);
      const name = known.find((candidate) => candidate.toLowerCase() === key);
      if (winner && winner !== member) {
        report.warn('P2', field, `The later key ${quote(winner.spelled)} replaces this one. Remove one of them.`);
      } else if (name) {
        found[name] = field;
      } else {
        const { code, message } = mistakes?.get(key) ?? { code: 'P3', message: unknownKey(spelled, known) };
        report.warn(code, field, message);
      }
    }
    return found;
  }

  /** The Python literal that this string holds. */
  literal(): Field {
    const { value, written } = this;
    if (typeof value !== 'string' || typeof written !== 'string') {
      const example = JSON.stringify('{"StartStep": 5}');
      throw new Rejection('P13', this, `A section must be a string, such as ${example}, but this is ${kindOf(value)}.`);
    }
    try {
      return parseTwice(parseLiteral, value, () => written, this);
    } catch (error) {
      if (codeOf(error) === 'not-a-literal') {
        const advice = 'smdebug would run it as Python code. Write only dicts, lists, numbers and strings';
        throw new Rejection('P15', this, `This is not a plain literal: ${messageOf(error)}. ${advice}.`);
      }
      const advice = 'A section holds only dicts, lists, numbers and quoted strings; not True, None or null';
      throw new Rejection('P14', this, `smdebug would crash on this text: ${messageOf(error)}. ${advice}.`);
    }
  }
}

export function readDocument(text: string): Field {
  const parse: Parse = (json, onMember) => parseJson(json, { onMember });
  try {
    return parseTwice(parse, text.toLowerCase(), () => text.replace(STRING_OR_NOT, keepingCase), { path: '$' });
  } catch (error) {
    if (!(error instanceof JsonError)) throw error;
    const message = `smdebug would turn profiling off, as this is not JSON: ${error.message}.`;
    throw new Rejection('JSON', { path: '$', line: error.line }, message);
  }
}

/** `TRUE` and `\N` are JSON only once lower-cased; everything else in a string can stay. */
function keepingCase(token: string): string {
  return token.startsWith('"') ? token.replace(/\\./gs, (pair) => pair.toLowerCase()) : token.toLowerCase();
}

function parseTwice(parse: Parse, folded: string, asWritten: () => string, place: Place): Field {
  const keys: [ValueMap, string][] = [];
  const value = parse(folded, (object, key) => keys.push([object, key]));

  const text = asWritten();
  const originals: { object: ValueMap; key: string; line?: number }[] = [];
  let [line, counted] = [1, 0];
  const written = parse(text, (object, key, offset) => {
    if (offset !== undefined) [line, counted] = [line + lineAt(text.slice(counted), offset - counted) - 1, offset];
    originals.push({ object, key, line: offset === undefined ? undefined : line });
  });

  const spellings = new Map<ValueMap, Spelling[]>();
  for (const [index, [object, key]] of keys.entries()) {
    const original = originals[index] ?? { object, key };
    const members = spellings.get(object) ?? [];
    members.push({
      key,
      spelled: original.key,
      written: original.object.get(original.key) ?? null,
      line: original.line,
    });
    spellings.set(object, members);
  }
  return new Field(value, written, spellings, place.path, place.line);
}

function unknownKey(spelled: string, known: readonly string[]): string {
  return `smdebug ignores the key ${quote(spelled)}. ${suggest(spelled.slice(0, 100), known)}`;
}
