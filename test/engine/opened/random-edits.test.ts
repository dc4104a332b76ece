import { chmodSync, mkdirSync, renameSync, rmSync, statSync, symlinkSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import type { RunSummary } from '../../../lib/records/summary';
import { walk } from '../../../lib/system/walk';
import { tempFolder, writeFiles } from '../../support/paths';
import { seeded } from '../../support/random';
import { project, ran, readers } from './support';

const MMAP =
  'import mmap, os; print(mmap.mmap(os.open("mapped/a", os.O_RDONLY | os.O_NOATIME), 0, prot=mmap.PROT_READ)[:])';

/** Each reads one folder in its own way, so that a way which is not seen gives a stale result. */
const WAYS = {
  globbed: 'cat globbed/* 2>&1 || true; find . -path ./.git -prune -o -printf "%p %y %m %l\\n" | sort',
  pointed: 'cat "$(head -1 index)" 2>&1 || true',
  moved:
    'mv moved/* "$HOME" || true; cat "$HOME"/? 2>/dev/null || true; mv carried "$HOME/folder"; ln "$HOME"/folder/a "$HOME/link" && cat "$HOME/link" || true',
  linked: 'for f in linked/*; do ln "$f" "$HOME/l" && cat "$HOME/l" 2>/dev/null; rm -f "$HOME/l"; done',
  mapped: `python -IS -c '${MMAP}' 2>/dev/null || true; tar -c --mtime=@0 packed | cksum`,
};
const FOLDERS = ['globbed', 'pointed', 'moved', 'carried', 'linked', 'mapped', 'packed', 'docs'];

test('whatever is changed, a cached result is what an empty store gives', async () => {
  const random = seeded(1);
  const pick = <T>(items: readonly T[]) => items[Math.floor(random() * items.length)]!;
  const start = FOLDERS.flatMap((folder) => ['a', 'b'].map((name) => [`${folder}/${name}`, `${folder} ${name}\n`]));
  const demo = project({ ...Object.fromEntries(start), index: 'pointed/a\n' }, readers(WAYS));
  const at = (path: string) => join(demo.folder, path);
  const someFile = () => pick(walk(demo.folder, FOLDERS).filter(({ type }) => type === 'file')).path;
  const freePlace = () => {
    const path = `${pick(FOLDERS)}/${pick(['c', 'd'])}`;
    mkdirSync(dirname(at(path)), { recursive: true });
    rmSync(at(path), { force: true });
    return path;
  };
  const edit = (path = someFile()) => writeFiles(demo.folder, { [path]: `${random()}\n` });
  const reshapings = [
    () => edit(freePlace()),
    () => rmSync(at(someFile())),
    (to = freePlace()) => renameSync(at(someFile()), at(to)),
    (from = freePlace()) => symlinkSync(relative(dirname(from), someFile()), at(from)),
    (path = at(someFile())) => chmodSync(path, statSync(path).mode ^ 0o111),
  ];
  const edits = [edit, edit, edit, edit, () => writeFiles(demo.folder, { index: `${someFile()}\n` })];
  const results = ({ jobs }: RunSummary, ids: string[]) =>
    ids.map((id) => [id, jobs.find((job) => job.id === id)!.result!.outputs.fixture!.manifest]);

  ran(await demo.run());
  let reused = 0;
  for (let step = 0; step < 15; step++) {
    // Each of these comes once and alone, since any one of them runs every job.
    if (step % 3 === 1) reshapings.splice(Math.floor(random() * reshapings.length), 1)[0]!();
    else for (let count = 0; count < 3; count++) pick(edits)();
    demo.commit();
    const cached = await demo.run();
    const only = Object.keys(WAYS).filter((id) => !ran(cached).includes(id));
    if (only.length === 0) continue;
    expect([step, results(cached, only)]).toEqual([step, results(await demo.run({ only }, tempFolder()), only)]);
    reused += only.length;
  }
  expect(reused).toBeGreaterThan(20);
}, 600_000);
