import { backoff, retry } from '../../lib/base/retry';

const failing = (message: string) => (attempt: number) => Promise.reject(new Error(`${message} ${attempt}`));
const ifError = (error: unknown) => String(error).includes('busy');

test('only an error that may pass is tried again, and the last one stands', async () => {
  await expect(retry(failing('busy'), { pauses: [0, 1], ifError })).rejects.toThrow('busy 2');
  await expect(retry(failing('denied'), { pauses: [0, 1], ifError })).rejects.toThrow('denied 0');
});

test('a result is dropped until it is the wanted one, and the last one is never dropped', async () => {
  const upTo = async (wanted: number) => {
    const dropped: number[] = [];
    const onDropped = (result: number) => void dropped.push(result);
    const ifResult = (result: number) => result < wanted;
    return [await retry(async (attempt) => attempt, { pauses: [0, 0], ifResult, onDropped }), dropped];
  };
  expect(await upTo(1)).toEqual([1, [0]]);
  expect(await upTo(9)).toEqual([2, [0, 1]]);
});

test('a signal ends a pause', async () => {
  const patience = { pauses: [3_600_000], ifError, signal: AbortSignal.timeout(1) };
  await expect(retry(failing('busy'), patience)).rejects.toThrow('aborted');
});

test('pauses grow up to their limit', () => {
  const shares = backoff(4, 100, { factor: 4, mostMs: 2000 }).map((pause, at) => pause / [100, 400, 1600, 2000][at]!);
  expect(shares.filter((share) => share >= 0.5 && share <= 1)).toHaveLength(4);
});
