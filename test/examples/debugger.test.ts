import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { makeRepository } from '../support/git';
import { tempFolder } from '../support/paths';
import { deriveImage, describeWithPodman, podman } from '../support/podman';
import { mustRun } from '../support/programs';
import { makeWheel } from '../support/wheels';
import { copyExample, statuses } from './stand-ins';

const FRAMEWORKS = { pytorch: 'torch', tensorflow2: 'tensorflow', mxnet: 'mxnet', xgboost: 'xgboost' };

// Like the real images, this one ships an older smdebug.
const IMAGE = `cd /usr/lib/python3/dist-packages
for name in ${Object.values(FRAMEWORKS).join(' ')} smdebug; do mkdir $name; echo '__version__ = "0.1"' > $name/__init__.py; done`;

/** A flat layout whose version is a pre-release unless it is built with `--release`. */
const project = (name: string) => ({
  [`${name}/__init__.py`]: '__version__ = "1.0"\n',
  'setup.py': `import sys, setuptools
release = "--release" in sys.argv
if release:
    sys.argv.remove("--release")
setuptools.setup(name="${name}", version="1.0" if release else "1.0b1", packages=["${name}"])
`,
});

const CORE = {
  ...project('smdebug'),
  ...Object.fromEntries(
    Object.entries(FRAMEWORKS).map(([suite, module]) => [
      `tests/${suite}/test_hook.py`,
      `def test_hook():\n    import smdebug, smdebug_rules, ${module}\n    assert smdebug.__version__ == "1.0"\n`,
    ]),
  ),
  'config/tests.sh': `set -eu
reports=upload/$CURRENT_COMMIT_PATH/pytest_reports
mkdir -p "$reports"
for suite in ${Object.keys(FRAMEWORKS).join(' ')}; do
  switch=run_pytest_$suite
  if [ "\${!switch:-}" = enable ]; then
    python -m pytest "tests/$suite"
    echo "$build_type $zero_code_change_test $RULES_COMMIT" > "$reports/report_$suite.html"
  fi
done
`,
};

const RULES = {
  ...project('smdebug_rules'),
  'tests/test_rule.py': 'def test_rule():\n    import smdebug_rules\n',
  'config/tests.sh': 'cd "$RULES_CODEBUILD_SRC_DIR" && python -m pytest tests\n',
};

describeWithPodman('examples/debugger', () => {
  let example: ReturnType<typeof copyExample>;
  let nightly: Awaited<ReturnType<typeof example.run>>;
  const commits = { core: '', rules: '' };

  beforeAll(async () => {
    const folder = tempFolder();
    await mustRun('python3', ['-m', 'pip', 'download', '--quiet', '--dest', folder, 'pytest', 'setuptools', 'wheel']);
    for (const name of ['pytest-html', 'pytest-cov', 'PyYAML', 'tensorflow_datasets']) {
      await makeWheel({ name, version: '4.0.1', folder });
    }
    const [core, rules] = [makeRepository(CORE), makeRepository(RULES)];
    core.git('branch', 'master');
    Object.assign(commits, { core: core.git('rev-parse', 'HEAD'), rules: rules.git('rev-parse', 'HEAD') });
    const image = await deriveImage('python', 'localhost/example-debugger:1', IMAGE);
    example = copyExample('debugger', { '-rules.git': rules.url, '.git': core.url, '.amazonaws.com/': image }, folder);
    nightly = await example.run();
  });

  afterAll(() => podman('rmi', '--force', 'localhost/example-debugger:1'));

  test('tests both wheels with each framework, and publishes them with their commits', async () => {
    const jobs = ['prepare', 'rules', 'core', ...Object.keys(FRAMEWORKS)];
    expect(statuses(nightly)).toEqual(Object.fromEntries(jobs.map((id) => [id, 'passed'])));
    const filenames = nightly.published.map(({ filename }) => filename).sort();
    expect(filenames).toEqual([
      expect.stringMatching(/^smdebug-1\.0b\d\.dev\d+-py2\.py3-none-any\.whl$/),
      expect.stringMatching(/^smdebug_rules-1\.0b\d\.dev\d+-py2\.py3-none-any\.whl$/),
    ]);

    const channel = join(example.folder, '.gpu-wheels/channels/nightly');
    const dated = join(channel, readdirSync(channel).find((name) => /^\d{4}-/.test(name))!);
    expect(readdirSync(dated)).toEqual(expect.arrayContaining(filenames));
    expect(commits.core).toContain(readFileSync(join(dated, 'CORE_COMMIT'), 'utf8').trim());
    expect(commits.rules).toContain(readFileSync(join(dated, 'RULES_COMMIT'), 'utf8').trim());

    const out = tempFolder();
    await example.cli('download', nightly.id, '--artifacts', '--out', out);
    const kept = readdirSync(out, { recursive: true, encoding: 'utf8' });
    const reports = kept.filter((path) => path.endsWith('.html')).sort();
    expect(reports).toEqual(
      Object.keys(FRAMEWORKS)
        .sort()
        .map((suite) => expect.stringMatching(`/${suite}/upload/\\d+_\\d+/${commits.core}/.*report_${suite}`)),
    );
    expect(readFileSync(join(out, reports[0]!), 'utf8')).toBe(`nightly disable ${commits.rules}\n`);
    // One from each repository's own script.
    expect(kept.filter((path) => path.endsWith('.xml'))).toHaveLength(8);
  });

  test('tests the published wheels again, and builds none', async () => {
    const run = await example.run('--from', 'nightly@latest', '--only', 'mxnet', '--param', 'BuildType=pr');
    expect(statuses(run)).toEqual({ prepare: 'passed', rules: 'cached', core: 'cached', mxnet: 'passed' });
    expect(run.published).toEqual([]);
  });

  test('builds a final version for stable', async () => {
    const run = await example.run('--channel', 'stable', '--only', 'core');
    const out = tempFolder();
    await example.cli('download', run.id, '--wheels', '--out', out);
    expect(readdirSync(out, { recursive: true }).join()).toContain('smdebug-1.0-py2.py3-none-any.whl');
  });
});
