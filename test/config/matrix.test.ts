import fc from 'fast-check';
import { errors, ids, read, withTest } from './support';

describe('a matrix', () => {
  test('gives a cell for each combination, named in the order written', () => {
    expect(ids(withTest('matrix: { py: [3.9, 3.10], cuda: [12.0, "11.8"] }'))).toEqual([
      't[py=3.9,cuda=12.0]',
      't[py=3.9,cuda=11.8]',
      't[py=3.10,cuda=12.0]',
      't[py=3.10,cuda=11.8]',
    ]);
  });

  test('adds an include to the combinations that it agrees with, and else as a new one', () => {
    const { jobs } = read(`tests:
  t:
    command: x
    matrix: { py: [3.10, 3.11], cuda: [11, 12] }
    matrixExclude: [{ py: 3.10, cuda: 12 }]
    matrixInclude:
      - { tag: old }
      - { cuda: 12, tag: new }
      - { py: 3.10, cuda: 12, tag: back }
      - { py: 3.13 }
      - { py: 3.13, gil: off }`);
    expect(jobs.map(({ id, matrix }) => [id, matrix])).toEqual([
      ['t[py=3.10,cuda=11]', { py: '3.10', cuda: '11', tag: 'old' }],
      ['t[py=3.11,cuda=11]', { py: '3.11', cuda: '11', tag: 'old' }],
      ['t[py=3.11,cuda=12]', { py: '3.11', cuda: '12', tag: 'new' }],
      ['t[py=3.10,cuda=12]', { py: '3.10', cuda: '12', tag: 'back' }],
      ['t[py=3.13]', { py: '3.13' }],
      ['t[py=3.13,gil=off]', { py: '3.13', gil: 'off' }],
    ]);
  });

  test('may be made of includes alone', () => {
    expect(ids(withTest('matrixInclude: [{ a: 1, b: 2 }, { a: 3 }]'))).toEqual(['t[a=1,b=2]', 't[a=3]']);
  });

  test('fills in the keys that shape the stack', () => {
    const { jobs } = read(`sources: { a: { path: . }, b: { path: . } }
wheels:
  w:
    matrix: { name: [a, b] }
    matrixInclude: [{ name: a, size: small }, { name: b, size: large }]
    source: \${{ matrix.name }}
    extraSources: [a]
    compute: arm-\${{ matrix.size }}
    module: m_\${{ matrix.name }}
    index: cu-\${{ matrix.name }}`);
    expect(jobs).toMatchObject([
      { source: 'a', extraSources: [], compute: 'arm-small', project: 'm_a', index: 'cu-a' },
      { source: 'b', extraSources: ['a'], compute: 'arm-large', project: 'm_b', index: 'cu-b' },
    ]);
  });

  test.each([
    ['matrix: { a: [] }', 'List at least one value'],
    ['matrix: { a: [1, "1"] }', 'a[1]: "1" is listed twice'],
    ['matrix: { a: [{ b: 1 }] }', 'but found a mapping'],
    ['matrix: { a: ["x\\ny"] }', 'on one line'],
    ['matrix: { a: ["${{ Execution.Date }}"] }', 'cannot hold a ${{ }} expression'],
    ['matrix: { a-b: [1] }, matrixInclude: [{ A_B: 1 }]', 'would both become the variable $MATRIX_A_B'],
    ['matrix: { py: [1] }, matrixExclude: [{ pi: 1 }]', 'There is no matrix key "pi". Did you mean "py"?'],
    ['matrix: { a: [1] }, matrixExclude: [{ a: 1 }]', 'excludes every combination'],
    ['matrix: { a: [1] }, matrixExclude: [{}]', 'The entry is empty'],
    ['matrixInclude: [{ a: 1 }, { a: 1 }]', 'combination "t[a=1]" twice'],
    [
      'matrix: { a: [1, 2] }, matrixInclude: [{ a: 1, b: x }], image: "${{ matrix.b }}"',
      't[a=2] has no matrix key "b"',
    ],
    ['matrix: { s: [small, medium] }, compute: "gpu-${{ matrix.s }}"', 'In t[s=medium]: There is no compute'],
  ])('is refused: %s', (keys, message) => {
    expect(errors(withTest(keys))).toEqual([expect.stringContaining(message)]);
  });
});

describe('needs', () => {
  const JOBS = `wheels:
  b: { command: x, needs: [a], matrix: { py: [1, 2], cuda: [11, 12] } }
  a: { command: x, matrix: { py: [1, 2] } }
fixtures:
  f: { command: x }
`;
  const needsOf = (keys: string) => read(withTest(keys, JOBS)).jobs.at(-1)?.needs;

  test('put each job after those that it needs', () => {
    expect([...new Set(read(withTest('', JOBS)).jobs.map(({ name }) => name))]).toEqual(['a', 'b', 'f', 't']);
  });

  test('of a test that lists no wheel are all wheels that agree with it', () => {
    expect(needsOf('needs: [f], matrix: { py: [2], cuda: [11] }')).toEqual(['a[py=2]', 'b[py=2,cuda=11]', 'f']);
    expect(needsOf('matrix: { py: [2], cuda: [13] }')).toEqual(['a[py=2]']);
  });

  test('of a test that lists a wheel are just those', () => {
    expect(needsOf('needs: [b], matrix: { cuda: [12] }')).toEqual(['b[py=1,cuda=12]', 'b[py=2,cuda=12]']);
  });

  test('must have a cell that agrees', () => {
    expect(errors(withTest('needs: [a], matrix: { py: [2, 3] }', JOBS))).toEqual([
      expect.stringContaining('$.tests.t.needs[0]: t[py=3] needs the cell of "a"'),
    ]);
  });

  test('are the cells that agree on every key that both have', () => {
    const cell = fc.dictionary(fc.constantFrom('a', 'b', 'c'), fc.constantFrom('1', '2'), { minKeys: 1 });
    const cells = fc.uniqueArray(cell, {
      minLength: 1,
      maxLength: 6,
      selector: (one) => `${Object.entries(one).sort()}`,
    });
    fc.assert(
      fc.property(cells, cells, (built, tested) => {
        const job = (matrixInclude: unknown) => ({ command: 'x', matrixInclude });
        const { jobs } = read(JSON.stringify({ wheels: { w: job(built) }, tests: { t: job(tested) } }));
        for (const { matrix, needs } of jobs.slice(built.length)) {
          const agreeing = jobs
            .slice(0, built.length)
            .filter((wheel) => Object.entries(wheel.matrix).every(([key, value]) => (matrix[key] ?? value) === value));
          expect(needs).toEqual(agreeing.map(({ id }) => id).sort());
        }
      }),
    );
  });
});
