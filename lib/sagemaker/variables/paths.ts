import { remembered } from '../../base/collections';
import { quote } from '../../base/text';
import { kindOf, type Value } from '../../base/values';
import { Dict, describeObject, Opaque, type PythonObject, Tuple } from '../python/values';
import { variableError } from './payloads';

type Selector = string | bigint;
type Key = string | number;

const MAX_INDEXED_KEY = 1024;
const CODE_POINTS_PER_MILESTONE = 1024;

/** Indexes into the results of one event. It indexes each dict or string once, for all paths that reach it. */
export class PathFinder {
  private readonly dicts = new Map<Dict, Map<Key, PythonObject>>();
  private readonly strings = new Map<string, CodePoints>();

  /** `source` names the result in messages. */
  follow(root: PythonObject, path: readonly Value[], place: string, source: string): PythonObject {
    let current = root;
    for (const [index, step] of path.entries()) {
      const where = (): string => `path[${index}] into ${source}`;
      if (typeof step !== 'string' && typeof step !== 'bigint') {
        throw variableError('bad-path', place, `${where()} must be a string or an integer, but is ${kindOf(step)}`);
      }
      if (current instanceof Opaque) {
        throw variableError(
          'unsupported-value',
          place,
          `${where()} reaches ${current.description}, which is not plain data`,
        );
      }
      const next = this.member(current, step);
      if (next === undefined) {
        const shown = typeof step === 'string' ? quote(step) : step;
        throw variableError('bad-path', place, `${where()}: there is no ${shown} in ${describeObject(current)}`);
      }
      current = next;
    }
    return current;
  }

  private member(container: PythonObject, step: Selector): PythonObject | undefined {
    if (container instanceof Dict) return this.dictMember(container, step);
    if (typeof step === 'string') return container instanceof Map ? container.get(step) : undefined;
    if (Array.isArray(container)) return container.at(Number(step));
    if (container instanceof Tuple) return container.items.at(Number(step));
    if (typeof container !== 'string') return undefined;
    return remembered(this.strings, container, () => new CodePoints(container)).at(Number(step));
  }

  private dictMember(dict: Dict, step: Selector): PythonObject | undefined {
    const wanted = indexKey(step);
    if (wanted === undefined) return dict.pairs.findLast(([key]) => equalsLongStep(key, step))?.[1];
    return remembered(this.dicts, dict, () => indexOf(dict)).get(wanted);
  }
}

function indexOf({ pairs }: Dict): Map<Key, PythonObject> {
  const index = new Map<Key, PythonObject>();
  for (const [key, value] of pairs) {
    const indexed = indexKey(key);
    if (indexed !== undefined) index.set(indexed, value);
  }
  return index;
}

/** In Python `2`, `2.0` and, for 1, `True` are one key. Long keys are left out, since V8 hashes them all alike. */
function indexKey(key: PythonObject): Key | undefined {
  if (typeof key === 'string') return key.length <= MAX_INDEXED_KEY ? key : undefined;
  if (typeof key === 'object') return undefined;
  return Number.isSafeInteger(Number(key)) ? Number(key) : undefined;
}

function equalsLongStep(key: PythonObject, step: Selector): boolean {
  return step === (typeof key === 'number' && Number.isInteger(key) ? BigInt(key) : key);
}

/** A string as Python indexes it, without an array of its characters, which could be millions long. */
class CodePoints {
  private readonly milestones: number[] = [];
  private readonly length: number;

  constructor(private readonly text: string) {
    let count = 0;
    for (let offset = 0; offset < text.length; offset = this.after(offset)) {
      if (count++ % CODE_POINTS_PER_MILESTONE === 0) this.milestones.push(offset);
    }
    this.length = count;
  }

  at(step: number): string | undefined {
    const index = step < 0 ? step + this.length : step;
    if (index < 0 || index >= this.length) return undefined;
    let offset = this.milestones[Math.floor(index / CODE_POINTS_PER_MILESTONE)] ?? 0;
    for (let left = index % CODE_POINTS_PER_MILESTONE; left > 0; left--) offset = this.after(offset);
    return this.text.slice(offset, this.after(offset));
  }

  private after(offset: number): number {
    return offset + ((this.text.codePointAt(offset) ?? 0) > 0xffff ? 2 : 1);
  }
}
