import * as z from 'zod';
import { openStore } from '../../lib/store/open';
import { createRecord, readRecord, untilSwapped, updateRecord } from '../../lib/store/records';
import { faultyStore } from '../support/faults';
import { tempFolder } from '../support/paths';

const Tally = z.object({ names: z.array(z.string()) });
const storeWith = (files = {}) => openStore(tempFolder(files));

test('a record carries its format, and the first one stands', async () => {
  const store = storeWith();
  expect(await readRecord(store, 'r', Tally)).toBeUndefined();
  expect(await createRecord(store, 'r', Tally, { names: ['first'] })).toEqual({ names: ['first'] });
  expect(await createRecord(store, 'r', Tally, { names: ['second'] })).toEqual({ names: ['first'] });
  expect(JSON.parse(String((await store.get('r'))!.body))).toEqual({ format: 1, names: ['first'] });
});

test('a record that is deleted under a create is reported', async () => {
  const plain = storeWith({ r: '{}' });
  const store = faultyStore(plain, ({ method }) => method === 'get' && plain.delete('r'));
  await expect(createRecord(store, 'r', Tally, { names: [] })).rejects.toThrow('was deleted while in use');
});

test('updates that race all take effect', async () => {
  const store = storeWith();
  const names = [...'abcdefghijkl'];
  await Promise.all(
    names.map((name) => updateRecord(store, 'r', Tally, (now) => ({ names: [...(now?.names ?? []), name] }))),
  );
  expect((await readRecord(store, 'r', Tally))!.names.sort()).toEqual(names);
});

test('an update that changes nothing writes nothing', async () => {
  const writes: string[] = [];
  const store = faultyStore(
    storeWith({ r: '{"format":1,"names":[]}' }),
    (call) => call.writes && writes.push(call.key),
  );
  expect(await updateRecord(store, 'r', Tally, (now) => now)).toEqual({ names: [] });
  expect(await updateRecord(store, 'absent', Tally, (now) => now)).toBeUndefined();
  expect(writes).toEqual([]);
});

test('a writer that always loses gives up', async () => {
  const random = jest.spyOn(Math, 'random').mockReturnValue(0);
  await expect(untilSwapped('the page', async () => undefined)).rejects.toThrow('changed the page 200 times');
  random.mockRestore();
});

test.each([
  ['', 'bad-record', 'is damaged'],
  ['{"format":1,"nam', 'bad-record', 'is damaged'],
  ['null', 'bad-record', 'no format number'],
  ['{"format":1,"names":[1]}', 'bad-record', 'names[0]'],
  ['{"format":2}', 'newer-format', 'Upgrade cdk-gpu-wheels'],
])('%j is refused, and left as it is', async (text, code, message) => {
  const store = storeWith({ r: text });
  const update = updateRecord(store, 'r', Tally, () => ({ names: [] }));
  await expect(update).rejects.toMatchObject({ code, message: expect.stringContaining(message) });
  await expect(readRecord(store, 'r', Tally)).rejects.toThrow(`${store.location}/r`);
  expect(String((await store.get('r'))!.body)).toBe(text);
});
