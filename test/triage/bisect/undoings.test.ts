import { type Edit, undoings } from '../../../lib/records/commits';

/** Each commit is its message and the contents that it gives some files, oldest first. Its hash is its number. */
function firstOf(...commits: [message: string, files: Record<string, string>][]) {
  const contents = new Map<string, string>();
  const edits = commits.map(([message, files], at): Edit => {
    const changes = Object.entries(files).map(
      ([path, after]) => [path, { before: contents.get(path) ?? 'old', after }] as const,
    );
    for (const [path, { after }] of changes) contents.set(path, after);
    return { hash: `${at}`.repeat(40), message, files: new Map(changes) };
  });
  const { revertedBy, editedBy } = undoings(edits.reverse()).get('0'.repeat(40))!;
  return [revertedBy?.[0], editedBy?.[0]];
}

test('a revert is known by the contents that it restores, or by the line that git writes', () => {
  expect(firstOf(['Add', { a: '1', b: '1' }], ['Other', { c: '1' }], ['Oops', { a: 'old', b: 'old' }])).toEqual([
    '2',
    '2',
  ]);
  const message = `Take it out\n\nThis reverts commit ${'0'.repeat(40)}.`;
  expect(firstOf(['Add', { a: '1' }], ['Other', { a: '2' }], [message, { a: '3' }])[0]).toBe('2');
});

test('any other edit is only a hint, and the likeliest one is chosen', () => {
  expect(firstOf(['Add', { a: '1', notes: '1' }], ['Note', { notes: '2' }], ['Mend', { a: '2' }])).toEqual([
    undefined,
    '2',
  ]);
  expect(firstOf(['Add', { a: '1' }], ['Tidy', { a: '2' }], ['Back out the cache', { a: '3' }])).toEqual([
    undefined,
    '2',
  ]);
  expect(firstOf(['Add', { a: '1', b: '1' }], ['Half', { a: 'old' }], ['Tidy', { b: '2' }])).toEqual([undefined, '1']);
  expect(firstOf(['Add', { a: '1' }], ['Revert something else', { b: '1' }])).toEqual([undefined, undefined]);
});
