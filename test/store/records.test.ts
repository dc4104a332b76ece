import * as z from 'zod';
import { openStore } from '../../lib/store/open';
import {
  createRecord,
  inFormat,
  readRecord,
  readVersioned,
  swapRecord,
  untilSwapped,
  updateRecord,
} from '../../lib/store/records';
import type { Store } from '../../lib/store/store';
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
  // This cuts each pause to nothing.
  const random = jest.spyOn(Math, 'random').mockReturnValue(2);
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

const storedIn = async (store: Store) => JSON.parse(String((await store.get('r'))!.body));

describe('members that a later release wrote', () => {
  const Job = z.object({ id: z.string(), note: z.string().optional(), limits: z.object({ cpus: z.int() }).optional() });
  const Board = z.compile(z.object({ jobs: z.array(Job), lead: Job.optional(), byName: z.record(z.string(), Job) }));
  type Board = z.infer<typeof Board>;
  const LATER = {
    format: 1,
    owner: { name: 'two\nlines' },
    jobs: [
      { id: 'a', colour: 'red' },
      { id: 'b', note: 'old', colour: null, limits: { cpus: 1, gpus: [2] } },
    ],
    lead: { id: 'c', limits: { cpus: 1, gpus: [3] } },
    byName: { d: { id: 'd', colour: 'blue' } },
  };
  const later = () => storeWith({ r: JSON.stringify(LATER) });

  describe.each(
    Object.entries({
      updateRecord: (store: Store, change: (board: Board) => Board) =>
        updateRecord(store, 'r', Board, (board) => ({ ...change(board!) })),
      async swapRecord(store: Store, change: (board: Board) => Board) {
        const { record, version } = await readVersioned(store, 'r', Board);
        expect(await swapRecord(store, 'r', Board, version, change(record!))).toBe(true);
        expect(await swapRecord(store, 'r', Board, version, record)).toBe(false);
      },
    }),
  )('survive %s', (_, rewrite) => {
    test('of a record that is changed in place', async () => {
      const store = later();
      await rewrite(store, (board) => {
        board.jobs[1]!.limits!.cpus = 4;
        board.jobs[1]!.note = undefined;
        return board;
      });
      const changed = { id: 'b', colour: null, limits: { cpus: 4, gpus: [2] } };
      expect(await storedIn(store)).toEqual({ ...LATER, jobs: [LATER.jobs[0], changed] });
    });

    test('of one that is built afresh, and stay with their own item of an array', async () => {
      const store = later();
      await rewrite(store, ({ jobs }) => ({
        jobs: [{ id: 'new' }, { ...jobs[1]!, note: 'moved' }, jobs[0]!],
        lead: { id: 'c', limits: { cpus: 8 } },
        byName: { d: { id: 'd' } },
      }));
      expect(await storedIn(store)).toEqual({
        ...LATER,
        jobs: [{ id: 'new' }, { ...LATER.jobs[1], note: 'moved' }, LATER.jobs[0]],
        lead: { id: 'c', limits: { cpus: 8, gpus: [3] } },
      });
    });

    test('unless what held them is removed', async () => {
      const store = later();
      await rewrite(store, () => ({ jobs: [], byName: {} }));
      expect(await storedIn(store)).toEqual({ format: 1, owner: LATER.owner, jobs: [], byName: {} });
    });
  });

  test('are not shown to a plain reader', async () => {
    expect((await readRecord(later(), 'r', Board))!.byName).toEqual({ d: { id: 'd' } });
  });
});

describe('a record of an earlier format', () => {
  const First = z.looseObject({ name: z.string() });
  const fromFirst = (json: unknown) => {
    const { name, ...rest } = First.parse(json);
    return { ...rest, names: [name] };
  };
  const Second = inFormat(2, Tally.extend({}), fromFirst);
  const first = () => storeWith({ r: '{"format":1,"name":"a","extra":1}' });

  test('is read through its upgrade, and any update stores it in the new format', async () => {
    const store = first();
    expect(await readRecord(store, 'r', Second)).toEqual({ names: ['a'] });
    expect((await storedIn(store)).format).toBe(1);
    await updateRecord(store, 'r', Second, (same) => same);
    expect(await storedIn(store)).toEqual({ format: 2, names: ['a'], extra: 1 });
  });

  test('is damaged if its upgrade cannot read it', async () => {
    const reading = readRecord(storeWith({ r: '{"format":1,"name":1}' }), 'r', Second);
    await expect(reading).rejects.toMatchObject({ code: 'bad-record', message: expect.stringContaining('at name') });
  });

  test('that the schema itself converts does not get its former members back', async () => {
    const store = first();
    const Either = inFormat(2, z.union([Tally, First.transform(({ name }) => ({ names: [name] }))]));
    await updateRecord(store, 'r', Either, (tally) => ({ ...tally! }));
    expect(await storedIn(store)).toEqual({ format: 2, names: ['a'] });
  });
});
