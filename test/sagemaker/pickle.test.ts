import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { tempFolder } from '../support/paths';
import { askPython, opcodes, pick } from './support';

const PICKLER = `
import collections, datetime, os, pickle
class Command:
    def __init__(self, text): self.text = text
    def __reduce__(self): return os.system, (self.text,)
def cycle():
    items = [7]
    items.append((items,))
    return items
def answer(item): return pickle.dumps(eval(item[0]), item[1]).hex()`;

async function pickled(expressions: string[], protocol: number) {
  const answers = await askPython<string>(
    PICKLER,
    expressions.map((expression) => [expression, protocol]),
  );
  return answers.map((hex) => Buffer.from(hex, 'hex'));
}

const SAMPLES: [python: string, path: unknown[], expected: string][] = [
  [
    '[None, True, -1, 65536, -2**63, 4.0, 1e-7, (), (1, 2, 3, 4)]',
    [],
    '[null,true,-1,65536,-9223372036854775808,4.0,1e-07,[],[1,2,3,4]]',
  ],
  [
    '{"b": 1, 2: 2, 3.0: 3, None: 4, False: 5, "__proto__": 6}',
    [],
    '{"b":1,"2":2,"3.0":3,"null":4,"false":5,"__proto__":6}',
  ],
  ['"\\ufeff\\U0001f680\\udc80\\ud7ff"', [], '"\ufeff🚀\\udc80\ud7ff"'],
  ['"é\\udc80\\U0001f680" * 30000 + "\\ud800"', [-1], '"\\ud800"'],
  ['collections.OrderedDict(z=1, a=[2])', [], '{"z":1,"a":[2]}'],
  ['{i: str(i) for i in range(2500)}', [2499], '"2499"'],
  ['{True: "yes", 2.0: "two", "2": "text"}', [1], '"yes"'],
  ['{True: "yes", 2.0: "two", "2": "text"}', [2], '"two"'],
  ['{1e20: "far", "k" * 2000: "long"}', [1e20], '"far"'],
  ['{1e20: "far", "k" * 2000: "long"}', ['k'.repeat(2000)], '"long"'],
  ['{"loss": 0.5, "rest": [b"x", {1}, frozenset([2]), datetime.date.min, float("nan"), 10**9000]}', ['loss'], '0.5'],
  ['cycle()', [1, 0, 1, 0, 0], '7'],
  ['-(10**4300 - 1)', [], `-${'9'.repeat(4300)}`],
  ...['cycle()', '10**4300', 'b"x"', '{1}', '{1: 0, "1": 0}', '{(1,): 0}', '{float("inf"): 0}'].map(
    (python): [string, unknown[], string] => [python, [], 'unsupported-value'],
  ),
  ['collections.defaultdict(int, a=1)', ['a'], 'unsupported-value'],
];

test.each([2, 3, 4, 5])('what CPython pickles with protocol %d', async (protocol) => {
  const payloads = await pickled(
    SAMPLES.map(([python]) => python),
    protocol,
  );
  for (const [index, [python, path, expected]] of SAMPLES.entries()) {
    expect([python, await pick(payloads[index], ...path)]).toEqual([python, expected]);
  }
});

test('a pickle that would run a command runs nothing, and the data beside it can be read', async () => {
  const witness = join(tempFolder(), 'ran');
  const [payload] = await pickled([`[Command(${JSON.stringify(`touch ${witness}`)}), 1]`], 5);
  expect([await pick(payload, 0), await pick(payload, 1)]).toEqual(['unsupported-value', '1']);
  expect(existsSync(witness)).toBe(false);
});

test.each([0, 1])('protocol %d is refused', async (protocol) => {
  expect(await pick((await pickled(['1'], protocol))[0])).toBe('unsupported-value');
});

const text = (string: string) => `8c${Buffer.from([string.length, ...Buffer.from(string)]).toString('hex')}`;

test.each([
  ['b1', '|', '02', 'true'],
  ['i2', '<', 'feff', '-2'],
  ['i2', '>', 'fffe', '-2'],
  ['u8', '<', 'ffffffffffffffff', '18446744073709551615'],
  ['f2', '<', '0180', '-5.960464477539063e-08'],
  ['f2', '<', 'ff7b', '65504.0'],
  ['f4', '<', 'cdcccc3d', '0.10000000149011612'],
  ['f8', '>', '4010000000000000', '4.0'],
  ['f2', '<', '007c', 'unsupported-value'],
  ['f4', '=', 'cdcccc3d', 'unsupported-value'],
  ['f8', '<', 'cdcccc3d', 'unsupported-value'],
  ['c8', '<', '0000000000000000', 'unsupported-value'],
])('the numpy scalar %s%s %s is %s', async (code, order, bytes, expected) => {
  const dtype = `${text('numpy')} ${text('dtype')} 93 ${text(code)} 89 88 87 52 4b03 ${text(order)} 86 62`;
  for (const module of ['numpy.core.multiarray', 'numpy._core.multiarray']) {
    const scalar = `${text(module)} ${text('scalar')} 93 ${dtype} 43 0${bytes.length / 2} ${bytes} 86 52`;
    expect(await pick(opcodes(scalar))).toBe(expected);
  }
});

test.each([
  ['an unknown opcode', '4e 32'],
  ['protocol 6', '8006 4e'],
  ['bad UTF-8', '8c01ff'],
  ['half an encoded surrogate', '8c02edb2'],
  ['a length past the end', '8dffffffffffffff7f'],
  ['an unknown memo index', '6805'],
  ['a missing mark', '4e 74'],
  ['a pop across a mark', '4e 28 85'],
  ['an empty stack', ''],
  ['an odd slice', '7d 28 4e 75'],
  ['an append to a dict', '7d 4e 61'],
  ['a call without a tuple', '63610a620a 4e 52'],
  ['a class named by numbers', '4b01 4b02 93'],
])('%s spoils the whole payload', async (_, hex) => {
  expect(await pick(opcodes(`${hex} 30 4b01`))).toBe('unsupported-value');
});

test('POP drops a bare mark, the last equal key wins, and a far memo index costs nothing', async () => {
  expect(await pick(opcodes('7d 28 30 28 4b01 4e 88 4b09 72ffffffff 75'), 1)).toBe('9');
});
