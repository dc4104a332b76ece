// Whole runs, whose command stands in for a build: it reads some files, and leaves a wheel and an sdist of some.
import { project } from '../../engine/opened/support';
import { makeWheel } from '../../support/wheels';
import { pure } from './support';

const FILES = {
  'setup.py': 'open("requirements.txt"); TESTS = ["third/tests/check.c"]  # unlike NOTES.md',
  'requirements.txt': 'numpy',
  'src/kernel.c': '#include <kernel.h>',
  'requirements/common.txt': 'torch',
  'src/kernel.h': 'int kernel(void);',
  'src/table.dat': '1 2 3',
  'third/lib.c': 'int lib;',
  'third/NOTES.md': 'Notes',
  'third/tests/check.c': 'int main;',
  'ci/prepare.sh': 'true',
  'constraints.txt': 'torch',
  'docs/index.md': 'Docs',
  '.gitignore': 'build',
};
const NEEDED = ['setup.py', 'requirements.txt', 'src/kernel.c', 'src/kernel.h', 'src/table.dat', 'third/lib.c'];

const BUILD = `mkdir "$TMPDIR/demo-1"
cp --parents ${NEEDED.join(' ')} "$TMPDIR/demo-1"
cd "$TMPDIR/demo-1"
printf 'Metadata-Version: 2.1\\nName: Demo\\nVersion: 1\\n' >PKG-INFO
echo ${NEEDED.join(' ')} none | cut -d ' ' -f "$1" | xargs rm -f`;

/** The command must not name the file that it leaves out, since it would then count as one of the job's own. */
function job(wheel: string, { without, also = ':', ...keys }: Record<string, unknown> = {}) {
  const command = `sh build.sh ${[...NEEDED, undefined].indexOf(without as string) + 1}; ${also}
    tar -czf "$OUTPUT_DIR/Demo-1.tar.gz" -C "$TMPDIR" demo-1; cp ${wheel} "$OUTPUT_DIR"`;
  return { source: 'core', sdist: true, checkInstall: false, compilerCache: false, optional: true, command, ...keys };
}

const SWEEP = 'cp -r . "$TMPDIR/copy"';
const CASES: [name: string, keys: Record<string, unknown>, outcome: string | RegExp][] = [
  ['whole', { label: 'cpu' }, 'demo-1.tar.gz'],
  ['header', { without: 'src/kernel.h' }, /lacks src\/kernel\.h, which the build of the wheel opened/],
  ['data', { without: 'src/table.dat' }, /lacks src\/table\.dat,/],
  ['allowed', { without: 'src/table.dat', allow: ['incomplete-sdist'] }, 'demo-1.tar.gz'],
  [
    'by-the-way',
    {
      also: 'git status; git describe --always --dirty; sh ci/prepare.sh; cat constraints.txt requirements/*; cp -r third "$TMPDIR"',
    },
    'demo-1.tar.gz',
  ],
  ['swept', { also: SWEEP }, 'demo-1.tar.gz'],
  ['swept-header', { also: SWEEP, without: 'src/kernel.h' }, /lacks src\/kernel\.h,/],
  ['swept-source', { also: SWEEP, without: 'third/lib.c' }, 'sdist-not-checked'],
  ['swept-list', { also: SWEEP, without: 'requirements.txt' }, /lacks requirements\.txt,/],
  ['secret', { secrets: { TOKEN: 'token' }, also: 'env >"$TMPDIR/demo-1/env"' }, /in the sdist holds the secret TOKEN/],
  ['formless', { also: 'rm "$TMPDIR/demo-1/PKG-INFO"' }, /with a PKG-INFO file/],
];

let outcomes: Record<string, string | undefined>;
beforeAll(async () => {
  const wheel = await pure({});
  const wheels = {
    ...Object.fromEntries(CASES.map(([name, keys]) => [name, job(wheel, keys)])),
    other: job(await makeWheel({ name: 'other', version: '1' })),
    variant: job(await pure({}, { version: '2+cu126.torch2.8' }), { matrix: { cuda: [126] } }),
    labelled: job(await pure({}, { version: '2+acme' })),
  };
  const apart = Object.fromEntries(
    Object.entries(wheels).map(([name, one]) => [name, { ...one, index: name === 'labelled' ? undefined : name }]),
  );
  const { jobs } = await project(
    { ...FILES, 'build.sh': BUILD },
    { wheels: apart },
    { TOKEN: 'hunter2-8f3a91c7d2' },
  ).run({ publish: false });
  outcomes = Object.fromEntries(
    jobs.map(({ name, failure, result }) => [
      name,
      failure?.message ?? result?.warnings?.[0]?.code ?? result?.outputs.wheels[1]?.filename,
    ]),
  );
});

test.each(CASES)('%s', (name, _, outcome) => {
  expect(outcomes[name]).toMatch(outcome);
});

test('it has the version of its wheels, without the label of a variant, and is of their project', () => {
  expect(outcomes).toMatchObject({
    variant: 'demo-2.tar.gz',
    labelled: 'demo-2+acme.tar.gz',
    other: expect.stringMatching(/is of demo, but the job built a wheel of other/),
  });
});
