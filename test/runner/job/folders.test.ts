import { mkdirSync, statSync } from 'node:fs';
import { makeScratch, removeFolder } from '../../../lib/system/scratch';
import { tempFolder } from '../../support/paths';
import { mustPass, runJob, unpack } from '../jobs';

describe('subdirectory', () => {
  const files = { 'libs/my core/a.txt': 'inner', 'top.txt': 'outer' };

  test('is where commands start and artifacts are found, inside the whole source', async () => {
    const command = 'cat a.txt "$CORE_DIR/top.txt" "$CODEBUILD_SRC_DIR/top.txt" > b.txt';
    const { artifacts } = await mustPass({ files, subdirectory: 'libs/my core/', command, artifacts: ['b.txt'] });
    expect((await unpack(artifacts)).read('b.txt')).toBe('innerouterouter');
  });

  test.each(['libs/other', 'top.txt', '..'])('%s is not a folder of the source', async (subdirectory) => {
    const { failure } = await runJob({ files, subdirectory, command: 'true' });
    expect(failure).toEqual({ code: 'source', message: expect.stringContaining(`has no folder ${subdirectory}.`) });
  });
});

test('a command that only says that the disk is full has failed by itself', async () => {
  const { failure, text } = await runJob({ command: 'LC_ALL=C; echo x > /dev/full' });
  expect(text).toContain('No space left on device');
  expect(failure?.code).toBe('command');
});

test('a scratch folder has the same path each time, unless that is taken', async () => {
  const parent = tempFolder();
  const first = await makeScratch(parent, 'demo/wheel');
  expect(statSync(first).mode & 0o777).toBe(0o700);
  expect(await makeScratch(parent, 'demo/wheel')).not.toBe(first);
  await removeFolder(first);
  expect(await makeScratch(parent, 'demo/wheel')).toBe(first);
});

test('ccache finds what gcc compiled in the last run, in the same folder or in another', async () => {
  const [here, elsewhere] = [tempFolder(), `${tempFolder()}/deeper`];
  mkdirSync(elsewhere);
  const compile = async (workFolder: string, cacheDirs?: { sha256: string; size: number }) => {
    const result = await mustPass({
      files: { 'k.h': '#define N 2\n', 'k.c': '#include <k.h>\nvoid k(int *x) { *x *= N; }\n' },
      command: 'ccache -z; ccache gcc -I$PWD -c $PWD/k.c -o $PWD/k.o; pwd -P; ccache --print-stats',
      cacheDirs: ['~/.cache/ccache'],
      task: { cacheDirs },
      options: { workFolder },
    });
    const hit = /^(?:direct|preprocessed)_cache_hit\t1$/m.test(result.text);
    return { hit, folder: /^\/.*\/core$/m.exec(result.text)?.[0], cacheDirs: result.cacheDirs };
  };
  const first = await compile(here);
  expect(first).toMatchObject({ hit: false, folder: expect.any(String) });
  expect(await compile(here, first.cacheDirs)).toMatchObject({ hit: true, folder: first.folder });
  expect(await compile(elsewhere, first.cacheDirs)).toMatchObject({ hit: true });
});
