import { json } from 'node:stream/consumers';
import { historyHasRoom } from '../../lib/aws/next-step';
import { serve } from '../support/servers';

const asked: unknown[] = [];
let events = 0;

beforeAll(async () => {
  const { url } = await serve(async (request, response) => {
    asked.push(await json(request));
    response.end(JSON.stringify({ events: [{ id: events }] }));
  });
  process.env.AWS_ENDPOINT_URL = url;
});

beforeEach(() => {
  asked.length = 0;
});

test('asks Step Functions only once the worst case could have filled the history', async () => {
  expect(await historyHasRoom('run', 300)).toBe(true);
  expect(asked).toEqual([]);
  events = 1200 * 13;
  expect(await historyHasRoom('run', 1200)).toBe(true);
  expect(asked).toEqual([{ executionArn: 'run', reverseOrder: true, maxResults: 1, includeExecutionData: false }]);
});

test('leaves no room while enough of the history remains for every lane to end', async () => {
  events = 22_000;
  expect(await historyHasRoom('run', 1600)).toBe(false);
});
