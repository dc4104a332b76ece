import { json } from 'node:stream/consumers';
import { roomInHistory } from '../../lib/aws/history';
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

test('asks Step Functions only once the worst case could cut a wave short', async () => {
  expect(await roomInHistory('run', 150)).toBeGreaterThanOrEqual(100);
  expect(asked).toEqual([]);
  events = 900 * 8;
  expect(await roomInHistory('run', 900)).toBeGreaterThanOrEqual(100);
  expect(asked).toEqual([{ executionArn: 'run', reverseOrder: true, maxResults: 1, includeExecutionData: false }]);
});

test('leaves no room while enough of the history remains to conclude', async () => {
  events = 24_000;
  expect(await roomInHistory('run', 900)).toBe(0);
});
