// The default build of a project that has nothing to compile, which does without pip where that gives the same.
import { LOCK_FORMAT, Lock, readJson } from '../../../lib/records/lock';
import { tempFolder } from '../../support/paths';
import { makeWheel } from '../../support/wheels';
import { type JobOptions, port, runJob, snapshot } from '../jobs';

const index = tempFolder();
beforeAll(() =>
  Promise.all([
    ...['tool', 'late', 'unlisted'].map((name) => makeWheel({ name, version: '1', folder: index })),
    makeWheel({ name: 'tool', version: '2', folder: index }),
    makeWheel({ name: 'greedy', version: '1', requires: ['tool>1'], folder: index }),
  ]),
);

/** It asks for one more requirement, says what it has, and hands over a ready wheel. */
const BACKEND = `import importlib.util, os, shutil, subprocess, sys
def get_requires_for_build_wheel(config_settings=None):
    return ["late"]
def build_wheel(folder, config_settings=None, metadata_directory=None):
    import late, tool
    leaks = subprocess.call([sys.executable, "-c", "import unlisted"], stderr=subprocess.DEVNULL) == 0
    print("built with", tool.__version__, late.__version__, "leaks" if leaks else "isolated", config_settings or "")
    return os.path.basename(shutil.copy(os.environ["READY"], folder))
`;
const files = {
  'backend.py': BACKEND,
  'pyproject.toml': '[build-system]\nrequires = ["tool"]\nbuild-backend = "backend"\nbackend-path = ["."]\n',
};

async function build(job: JobOptions = {}, requiresPython?: string) {
  const result = await runJob({
    files,
    install: ['unlisted'],
    checkInstall: false,
    hostEnv: { PIP_FIND_LINKS: index },
    ...job,
    env: { READY: await makeWheel({ name: 'demo', version: '1', requiresPython }), ...job.env },
    task: { kind: 'wheel', ...job.task },
  });
  const by = /^Processing /m.test(result.text) ? 'pip' : 'us';
  return { ...result, by, seen: result.failure?.code ?? /built with (.*)/.exec(result.text)?.[1]?.trim() };
}

test('it sees what it requires and nothing else, and its lock is that of a build by pip', async () => {
  const compiled = { sources: { core: { ...(await snapshot(files)), compiles: true } } };
  const [ours, pips] = await Promise.all([build(), build({ task: compiled })]);
  expect([ours, pips]).toMatchObject(['us', 'pip'].map((by) => ({ by, seen: '2 1 isolated' })));
  const packagesOf = async ({ lock }: typeof ours) => (await readJson(port.read, lock!, Lock, LOCK_FORMAT)).packages;
  expect(await packagesOf(ours)).toContainEqual({ name: 'late', version: '1', by: 'command', isolated: true });
  expect(await packagesOf(ours)).toEqual(await packagesOf(pips));
});

test.each<[string, JobOptions, string]>([
  ['a constraint', { setup: 'echo "tool<2" >c.txt', env: { PIP_CONSTRAINT: 'c.txt' } }, '1 1 isolated'],
  ['a setting for the backend', { env: { PIP_CONFIG_SETTINGS: 'a=b' } }, "2 1 isolated {'a': 'b'}"],
  [
    'a setting of its command "wheel"',
    { setup: 'printf "[wheel]\\nconfig-settings = a=b\\n" >"$VIRTUAL_ENV/pip.conf"' },
    "2 1 isolated {'a': 'b'}",
  ],
  [
    'a backend that asks for a newer version than the project pins',
    {
      files: {
        'backend.py': BACKEND.replace('["late"]', '["late", "greedy"]'),
        'pyproject.toml': files['pyproject.toml'].replace('"tool"', '"tool==1"'),
      },
    },
    '1 1 isolated',
  ],
  ['a build that fails', { files: { ...files, 'backend.py': 'raise SystemExit(3)' } }, 'command'],
  ['a file that is not TOML', { files: { ...files, 'pyproject.toml': '[build-system' } }, 'command'],
])('pip does the build under %s', async (_, job, seen) => {
  expect(await build(job)).toMatchObject({ by: 'pip', seen });
});

test('pip refuses a project that is not for this Python', async () => {
  const result = await build({}, '>=3.99');
  expect(result).toMatchObject({ by: 'pip', seen: 'command', text: expect.stringContaining('a different Python') });
});
