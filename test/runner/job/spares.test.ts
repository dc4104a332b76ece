// The copies of cached packages that jobs take and give back.
import { cpSync, existsSync, mkdtempSync, readdirSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { ownCache } from '../../support/installers';
import { tempFolder } from '../../support/paths';
import { until } from '../../support/until';
import { makeWheel } from '../../support/wheels';
import { mustPass } from '../jobs';

const FILES = { 'a/__init__.py': 'word = "good"\n', 'a/unused.py': '', 'a/warns.py': 'assert (1, 2)\n' };
const IMPORT = 'python -c "import a; print(\'says\', a.word)"';

/** Runs jobs on one machine, each in the folder of the package `a`. */
async function machine(disk?: string) {
  const index = dirname(await makeWheel({ name: 'a', version: '1', files: FILES }));
  const hostEnv = { ...ownCache(), PIP_FIND_LINKS: index };
  if (disk) cpSync(hostEnv.XDG_CACHE_HOME, disk, { recursive: true });
  const place = {
    hostEnv: { ...hostEnv, XDG_CACHE_HOME: disk ?? hostEnv.XDG_CACHE_HOME },
    options: { workFolder: disk },
  };
  return async (script: string) => {
    const command = `cd "$VIRTUAL_ENV"/lib/*/site-packages/a\n${script}`;
    const { text } = await mustPass({ install: ['a'], command, ...place });
    expect(text).toContain('a-1 (with uv)');
    return /^says (.*)/m.exec(text)?.[1];
  };
}

test('the next job gets the very copy that the last left untouched, as a new file with no other name', async () => {
  const job = await machine();
  const show = `[ __init__.py -nt "$VIRTUAL_ENV/pyvenv.cfg" ]; stat -c 'says %h %i %w' __init__.py`;
  const first = await job(show);
  expect(first).toMatch(/^1 /);
  expect(await job(show)).toBe(first);
});

test.each([
  [
    'an edit that keeps the size and the time',
    'cp -p __init__.py was; echo \'word = "evil"\' >__init__.py; touch -r was __init__.py',
  ],
  ['a new mode', 'chmod 777 __init__.py'],
  ['a link that outlives the job', `ln __init__.py ${tempFolder()}/kept`],
  ['another file in its place', 'sed -i s/good/evil/ __init__.py'],
  ['its removal', 'rm -r ../a'],
])('%s does not reach the next job', async (_, edit) => {
  const job = await machine();
  const show = 'echo says $(stat -c "%h %a" __init__.py) $(cat __init__.py)';
  const untouched = await job(show);
  expect(untouched).toMatch(/^1 6\d\d word = "good"$/);
  await job(edit);
  expect(await job(show)).toBe(untouched);
});

test.each(['/dev/shm', tmpdir()])('a write to a mapped file in %s does not reach the next job', async (parent) => {
  const disk = mkdtempSync(join(parent, 'gpu-wheels-test-'));
  try {
    const job = await machine(disk);
    await job(
      `python -c "import mmap; f = open('__init__.py', 'r+b'); m = mmap.mmap(f.fileno(), 0); m[8:12] = m[8:12].upper()"`,
    );
    expect(await job(IMPORT)).toBe('good');
  } finally {
    rmSync(disk, { recursive: true });
  }
});

test('spares that a power cut has left short are made anew', async () => {
  const disk = tempFolder();
  const job = await machine(disk);
  await job(IMPORT);
  await job(IMPORT);
  const spares = readdirSync(disk, { recursive: true, encoding: 'utf8' }).filter((path) => path.includes('/spares/'));
  expect(spares).toContainEqual(expect.stringMatching(/\.pyc$/));
  for (const path of spares)
    if (/(\.pyc|-1006\d\d)$/.test(path)) truncateSync(join(disk, path), path.endsWith('.pyc') ? 40 : 3);
  expect(await job(IMPORT)).toBe('good');
});

test('pip installs if the cache cannot be written', async () => {
  const hostEnv = {
    ...ownCache(),
    PIP_FIND_LINKS: dirname(await makeWheel({ name: 'a', version: '1', files: FILES })),
  };
  writeFileSync(join(hostEnv.XDG_CACHE_HOME, 'gpu-wheels', 'packages'), '');
  expect((await mustPass({ install: ['a'], command: IMPORT, hostEnv })).text).toMatch(/pip does this.*says good/s);
});

test('a job does not see the edit of one that runs beside it', async () => {
  const [job, signs] = [await machine(), tempFolder()];
  await job('true');
  const editor = job(
    `echo 'word = "evil"' >__init__.py; touch ${signs}/edited
     for turn in $(seq 600); do [ -e ${signs}/done ] || sleep 0.1; done; ${IMPORT}`,
  );
  await until(() => existsSync(join(signs, 'edited')));
  const beside = await job(IMPORT).finally(() => writeFileSync(join(signs, 'done'), ''));
  expect([await editor, beside]).toEqual(['evil', 'good']);
});

describe('bytecode', () => {
  const COMPILED = 'echo says $(ls __pycache__ 2>/dev/null | cut -d. -f1)';

  test('is there for the modules that an earlier job imported, unless compiling them warns', async () => {
    const job = await machine();
    expect(await job(`${COMPILED} nothing; python -c "import a.warns"`)).toBe('nothing');
    expect([await job(COMPILED), await job(COMPILED)]).toEqual(['__init__', '__init__']);
  });

  test("is never a job's own, and gives way to an edit of its source", async () => {
    const job = await machine();
    const forge = `echo 'word = "evil"' >evil.py; python -c "
import importlib.util, py_compile as p
p.compile('evil.py', importlib.util.cache_from_source('__init__.py'), invalidation_mode=p.PycInvalidationMode.UNCHECKED_HASH)"`;
    for (const _ of ['before it is kept', 'and after']) {
      expect(await job(`${forge}; ${IMPORT}`)).toBe('evil');
      expect(await job(IMPORT)).toBe('good');
    }
    expect(
      await job(`cp -p __init__.py was; sed -i s/good/fine/ __init__.py; touch -r was __init__.py; ${IMPORT}`),
    ).toBe('fine');
  });
});
