import { setImmediate as tick } from 'node:timers/promises';
import { mapConcurrently, withNeeds } from '../../lib/base/collections';

test('keeps the order of the items, and uses the limit without passing it', async () => {
  let [running, most] = [0, 0];
  const results = await mapConcurrently(new Set([5, 1, 3, 2, 4]), 2, async (ticks) => {
    most = Math.max(most, ++running);
    for (let done = 0; done < ticks; done++) await tick();
    running--;
    return ticks * 10;
  });
  expect({ results, most }).toEqual({ results: [50, 10, 30, 20, 40], most: 2 });
});

test('throws the first failure, but only when no call is left under way', async () => {
  const ended: number[] = [];
  const work = async (item: number) => {
    if (item < 2) throw new Error(`failure ${item}`);
    await tick();
    ended.push(item);
  };
  await expect(mapConcurrently([0, 1, 2, 3], 4, work)).rejects.toThrow('failure 0');
  expect(ended).toEqual([2, 3]);
});

test('finds all that the goals need, once each, even in a circle', () => {
  const needs: Record<string, string[]> = { test: ['wheel', 'data'], wheel: ['base'], base: ['wheel'], docs: ['data'] };
  expect([...withNeeds(['test'], (job) => needs[job] ?? [])]).toEqual(['test', 'wheel', 'data', 'base']);
});
