/** Numbers from 0 up to 1, the same ones for the same seed: a counter, scrambled by multiplying and shifting. */
export function seeded(seed: number): () => number {
  let counter = Math.imul(seed, 0x632be5ab);
  return () => {
    counter = (counter + 0x9e3779b9) | 0;
    const mixed = Math.imul(counter ^ (counter >>> 16), 0x85ebca6b);
    const again = Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35);
    return ((again ^ (again >>> 16)) >>> 0) / 2 ** 32;
  };
}
