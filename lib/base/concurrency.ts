import pLimit from 'p-limit';

/** Maps `items` with at most `limit` calls under way. A failure is thrown only when every call has ended. */
export async function mapConcurrently<Item, Result>(
  items: Iterable<Item>,
  limit: number,
  work: (item: Item) => Promise<Result>,
): Promise<Result[]> {
  const throttle = pLimit(limit);
  const outcomes = await Promise.allSettled([...items].map((item) => throttle(work, item)));
  return outcomes.map((outcome) => {
    if (outcome.status === 'rejected') throw outcome.reason;
    return outcome.value;
  });
}
