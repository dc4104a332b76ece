/**
 * A JSON or YAML value with nothing lost, as Python would hold it: an int is a `bigint`, a float is a `number`
 * (so `4.0` stays a float), and an object is a `Map`, which keeps its order and treats `__proto__` as any other key.
 */
export type Value = null | boolean | string | bigint | number | Value[] | ValueMap;
export type ValueMap = Map<string, Value>;

/** The nesting that any value a user gives us may reach. */
export const MAX_DEPTH = 100;

/** A finite float as Python writes it: `4.0`, `0.0001`, `1e-05`, `1e+16`. */
export function floatText(float: number): string {
  if (float === 0) return Object.is(float, -0) ? '-0.0' : '0.0';
  const size = Math.abs(float);
  if (size >= 1e-4 && size < 1e16) return Number.isInteger(float) ? `${float}.0` : String(float);
  return float.toExponential().replace(/e([+-])(\d)$/, 'e$10$2');
}
