import { markVersion } from '../../lib/wheels/mark';
import { followSiblings, strandedPin } from '../../lib/wheels/requirements';

const time = new Date('2026-01-02T03:04:05Z');
const T = '20260102030405';
const metadata = (requirement: string) =>
  Buffer.from(`Name: plugin\r\nRequires-Dist: ${requirement}\r\n\r\nRequires-Dist: my-core==1.0 – café\r\n`);

type Marks = { mode?: 'dev' | 'local'; label?: string; ownLabel?: string };
const sibling = (built: string, { mode, label }: Marks) => [
  { project: 'my-core', version: markVersion(built, { label, stamp: mode && { mode, time } }) },
];

test.each<[string, string, Marks, string]>([
  ['my-core==1.0.0', '1.0.0', { mode: 'dev' }, `my-core==1.0.1.dev${T}`],
  ['my-core==1.0', '1.0.0', { mode: 'dev' }, `my-core==1.0.1.dev${T}`],
  ['My.Core[a,b] (== 1.0) ; extra == "x"', '1.0', { mode: 'dev' }, `My.Core[a,b]==1.1.dev${T}; extra == "x"`],
  ['my-core>=1.0,<1.1', '1.0', { mode: 'dev' }, `my-core==1.1.dev${T}`],
  ['my-core==1.0.*', '1.0', { mode: 'dev' }, `my-core==1.1.dev${T}`],
  ['my-core==2.0.dev0', '2.0.dev0', { mode: 'dev' }, `my-core==2.0.dev${T}`],
  ['my-core==2.0rc1', '2.0rc1', { mode: 'dev' }, `my-core==2.0rc2.dev${T}`],
  ['my-core==1.0.post2', '1.0.post2', { mode: 'dev' }, `my-core==1.1.dev${T}`],
  ['my-core==1.0+cu124', '1.0+cu124', { mode: 'local' }, `my-core==1.0+${T}.cu124`],
  ['my-core==1.0+cu124', '1.0', { mode: 'dev', label: 'cu124' }, `my-core==1.1.dev${T}+cu124`],
  ['my-core==1.0+g12e4', '1.0+g12e4', { label: 'cu124' }, 'my-core==1.0+cu124.g12e4'],
  ['my-core==1.0', '1.0', { label: 'cu124', ownLabel: 'CU124' }, 'my-core==1.0+cu124'],
  ['my-core==1.0', '1.0', { mode: 'dev', label: 'cu124' }, `my-core==1.1.dev${T}`],
])('%s, on a sibling built as %s and marked %j, becomes %s', (requirement, built, marks, followed) => {
  const result = followSiblings(metadata(requirement), sibling(built, marks), marks.mode, marks.ownLabel);
  expect(String(result)).toBe(String(metadata(followed)));
});

test.each<[string, string, Marks]>([
  ['my-core==1.0', '1.0', { mode: 'local' }],
  ['my-core==1.0', '1.0', { label: 'cu124' }],
  ['my-core>=1.0', '1.0', { mode: 'dev', label: 'cu124', ownLabel: 'cu124' }],
  ['my-core', '1.0', { mode: 'dev' }],
  ['my-core @ https://example.com/core.whl', '1.0', { mode: 'dev' }],
  ['my-core-extra==1.0', '1.0', { mode: 'dev' }],
  // These were wrong before the stamp, and following it would hide that.
  ['my-core==0.9', '1.0', { mode: 'dev' }],
  ['my-core==1.0+cu126', '1.0+cu124', { mode: 'local' }],
])('%s stays as it is beside a sibling built as %s and marked %j', (requirement, built, marks) => {
  const own = metadata(requirement);
  expect(followSiblings(own, sibling(built, marks), marks.mode, marks.ownLabel)).toEqual(own);
});

test('a pin that could not follow is explained, unless a marker may switch it off', () => {
  const stranded = (requirement: string) =>
    strandedPin({ filename: 'plugin.whl' }, metadata(requirement), sibling('1.0', { mode: 'dev' }), 'dev');
  expect(stranded('my-core==1.0')).toMatch(/^plugin.whl requires my-core==1.0, .*1.1.dev2026.*"needs"/);
  expect([stranded('my-core>=1.0'), stranded('my-core==1.0; extra == "x"')]).toEqual([undefined, undefined]);
});

test("a pin on the sibling's nightly version follows it into a release", () => {
  const siblings = [{ project: 'my-core', version: '1.0', formerly: `1.1.dev${T}` }];
  expect(followSiblings(metadata(`my-core==1.1.dev${T}`), siblings, undefined, undefined)).toEqual(
    metadata('my-core==1.0'),
  );
});
