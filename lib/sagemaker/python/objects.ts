import type { Value } from '../../base/values';
import { kindOf } from '../wording';

/** What a stored result decodes to. Containers are shared, so one may hold itself. */
export type PythonObject = Value | PythonObject[] | Tuple | Dict | Opaque;

export class Tuple {
  constructor(readonly items: readonly PythonObject[]) {}
}

/** Keys may be anything, so they are neither hashed nor compared here. */
export class Dict {
  readonly pairs: (readonly [key: PythonObject, value: PythonObject])[] = [];
}

/** An object that only running code could rebuild. It does no harm until it is indexed or written. */
export class Opaque {
  constructor(readonly description: string) {}
}

export function describeObject(object: PythonObject): string {
  if (object instanceof Opaque) return object.description;
  if (object instanceof Tuple) return 'a tuple';
  if (object instanceof Dict || object instanceof Map) return 'a dict';
  return Array.isArray(object) ? 'a list' : kindOf(object);
}
