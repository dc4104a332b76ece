import { join } from 'node:path';
import { refProblem } from '../../lib/config/formats';
import { MERGED_FIXTURES } from '../../lib/config/pipeline';
import { readPipelineFile, validatePipeline } from '../../lib/config/validate';
import { tempFolder } from '../support/paths';
import { errors, findings, read, settingsOf, warnings, withTest } from './support';

const SMALL = `name: small
sources:
  core: { url: https://example.com/core.git, ref: 1.10, secret: ci/token, paths: [src/**] }
  flash: { sdist: flash-attn==2.7.4 }
  here: { path: . }
wheels:
  core: { source: core, module: demo }
fixtures:
  data: { command: make }
tests:
  unit:
    source: core
    needs: [data]
    command: |
      pytest
      echo done
`;

describe('a valid description', () => {
  test('has its defaults filled in', async () => {
    const pipeline = read(SMALL);
    expect(Object.fromEntries(pipeline.sources)).toEqual({
      core: { kind: 'git', url: 'https://example.com/core.git', ref: '1.10', secret: 'ci/token', paths: ['src/**'] },
      flash: { kind: 'sdist', requirement: 'flash-attn==2.7.4' },
      here: { kind: 'path', path: '.' },
    });
    const common = { timeoutSeconds: 3600, optional: false, cache: true, retries: 0, awsCredentials: false };
    expect(pipeline.jobs).toMatchObject([
      { ...common, id: 'core', kind: 'wheel', compute: 'cpu-medium', project: 'demo', needs: [] },
      { ...common, id: 'data', kind: 'fixture', compute: 'gpu-small', needs: [] },
      { ...common, id: 'unit', kind: 'test', compute: 'gpu-small', source: 'core', needs: ['core', 'data'] },
    ]);
    expect(pipeline.publish).toEqual({ channel: 'nightly', fixtures: false, datedFolders: false });
    expect(Object.fromEntries(pipeline.channels)).toEqual({
      nightly: { parameters: {}, stamp: 'none', prereleases: true },
      stable: { parameters: {}, stamp: 'none', prereleases: false },
    });
    expect(await settingsOf(pipeline)).toEqual({
      command: 'pytest\necho done\n',
      keepEntrypoint: false,
      isolation: true,
      results: 'junit',
      env: {},
      hyperparameters: {},
      install: [],
      extras: [],
      artifacts: [],
      cacheDirs: [],
    });
  });

  test('keeps what it is told', () => {
    const pipeline = read(
      withTest(
        'timeout: 1h30m, optional: true, cache: false, retries: 2, awsCredentials: true, secrets: { KEY: ci/key }',
        `registries: { nvcr.io: { secret: ci/ngc } }
maxGpuMinutes: 90
channels: { beta: { stamp: local, prereleases: false } }
publish: { channel: weekly, datedFolders: true }`,
      ),
    );
    expect(pipeline).toMatchObject({ name: 'pipeline', maxGpuMinutes: 90, publish: { datedFolders: true } });
    expect(pipeline.jobs).toMatchObject([
      {
        timeoutSeconds: 5400,
        optional: true,
        cache: false,
        retries: 2,
        awsCredentials: true,
        secrets: { KEY: 'ci/key' },
      },
    ]);
    expect([...pipeline.registries]).toEqual([['nvcr.io', 'ci/ngc']]);
    expect([...pipeline.channels.keys()]).toEqual(['nightly', 'stable', 'beta', 'weekly']);
    expect(pipeline.channels.get('beta')).toMatchObject({ stamp: 'local', prereleases: false });
  });

  test.each([
    ['CRLF', SMALL.replaceAll('\n', '\r\n')],
    ['CR', SMALL.replaceAll('\n', '\r')],
    ['a byte order mark', `\ufeff${SMALL}`],
    ['document markers and comments', `# top\n\n---\n${SMALL}...\n`],
    ['a final ---', `${SMALL}---\n`],
    ['JSON indented by tabs', JSON.stringify({ $schema: 'x', ...JSON.parse(read(SMALL).text) }, null, '\t')],
  ])('is the same with %s', (_, text) => {
    expect(read(text)).toEqual(read(SMALL));
  });

  test('shares settings through anchors and merge keys', () => {
    const { jobs } = read(`tests:
  a: &a { command: x, timeout: 5m, retries: 1 }
  b: { retries: 2, <<: [{ timeout: 1m }, *a] }`);
    expect(jobs[1]).toMatchObject({ timeoutSeconds: 60, retries: 2 });
  });

  test('treats the names of Object.prototype as any others', async () => {
    const text = `parameters: { __proto__: { type: string, default: p } }
sources: { constructor: { path: . } }
fixtures: { __proto__: { command: x } }
tests:
  toString:
    source: constructor
    needs: [__proto__]
    matrix: { __proto__: [m] }
    env: { __proto__: "\${{ matrix.__proto__ }}\${{ Parameters.__proto__ }}" }
    hyperparameters: { __proto__: { kind: scalar, $parameter: x } }
    command: x`;
    expect(read(read(text).text).jobs.map(({ id }) => id)).toEqual(['__proto__', 'toString[__proto__=m]']);
    const { env, hyperparameters } = await settingsOf(text);
    expect(Object.entries(env)).toEqual([['__proto__', 'mp']]);
    expect(Object.entries(hyperparameters)).toEqual([['__proto__', '{"$parameter":"x","kind":"scalar"}']]);
    expect(errors(withTest('source: constructor, needs: [valueOf], constructor: 1'))).toHaveLength(3);
  });

  test('publish.fixtures adds a CPU job that merges the required fixtures', async () => {
    const text = `fixtures:
  a: { command: x, matrix: { n: [1, 2] } }
  b: { command: x, optional: true }
publish: { fixtures: true }`;
    expect(read(text).jobs.at(-1)).toMatchObject({
      id: MERGED_FIXTURES,
      kind: 'fixture',
      compute: 'cpu-small',
      needs: ['a[n=1]', 'a[n=2]'],
    });
    expect((await settingsOf(text)).command).toBe('cp -a "$FIXTURES_DIR/." "$OUTPUT_DIR"');
  });

  test.each(['gpu-h100', 'gpu-fleet', 'a100', 'big'])('takes %s for a fleet', (name) => {
    expect(read(withTest(`compute: ${name}, gpus: 8`)).jobs[0]?.compute).toBe(name);
  });
});

describe('mistakes', () => {
  test('of shape and of meaning are reported in one pass, each once and on its line', () => {
    const text = `name: broken
sources:
  core: { url: https://example.com/core.git, branch: main }
wheels:
  a: { source: cor, needs: [b] }
fixtures:
  b:
    comand: make
    needs: [a]
tests:
  unit:
    command: pytest
    retries: many
    needs:
      - a
      - missing
`;
    expect(findings(text, 'error').map(({ line, code, path }) => [line, code, path])).toEqual([
      [3, 'unknown-key', '$.sources.core.branch'],
      [5, 'unknown-source', '$.wheels.a.source'],
      [8, 'unknown-key', '$.fixtures.b.comand'],
      [9, 'cycle', '$.fixtures.b.needs[0]'],
      [13, 'bad-type', '$.tests.unit.retries'],
      [16, 'unknown-wheel-or-fixture', '$.tests.unit.needs[1]'],
    ]);
    expect(() => read(text)).toThrow(
      /^pipeline.yaml:3: error: .*\n.*Did you mean "core"\?\n.*Did you mean "command"\?\n.*b -> a -> b/,
    );
  });

  test.each([
    ['sorces: { a: { path: . } }\ntests: { t: { source: a, command: x } }', 'Did you mean "sources"?'],
    ['sources: { a: ./here }\ntests: { t: { source: a, command: x } }', 'Expected a mapping'],
    ['wheels: { w: 3 }\ntests: { t: { needs: [w], command: x } }', 'Expected a mapping'],
    [withTest('env: { A: "${{ Parameters.P }}" }', 'parameters: { P: { default: 1 } }'), 'Add "type"'],
    [withTest('matrix: { a: 1 }, image: "i:${{ matrix.a }}"'), 'Expected a list'],
    [withTest('matrix: { a: [1, 2, 3] }, timeout: soon'), 'is not a timeout'],
    ['tests: { t: { run: x } }', 'Put shell commands in "command"'],
    ['test: { t: { command: x } }', 'Did you mean "tests"?'],
  ])('cause no others: %s', (text, message) => {
    expect(errors(text)).toEqual([expect.stringContaining(message)]);
  });

  test.each([
    ['compute: gpu-medium', 'compute: There is no compute "gpu-medium". Choose from: gpu-small, gpu-large.'],
    ['compute: GPU-Small', 'Choose from: gpu-small, gpu-large'],
    ['compute: cpu-4xlarge', 'Choose from: cpu-small, cpu-medium, cpu-large, cpu-xlarge, cpu-2xlarge.'],
    ['compute: gpu-smal', 'There is no compute'],
    ['compute: BUILD_GENERAL1_SMALL', 'There is no compute'],
    ['compute: prepare', 'There is no compute'],
    ['compute: cpu-small, gpus: 1', 'gpus: cpu-small has no GPU'],
    ['gpus: 2', 'Set "compute" to gpu-large'],
    ['gpus: 0', 'Give 1 or more'],
    ['gpus: 1.5', 'Expected a whole number, but found "1.5"'],
    ['gpus: 1, gpuDevices: [0]', 'Keep one of "gpus" and "gpuDevices"'],
    ['gpuDevices: [all]', 'gpuDevices[0]: "all" is not the index'],
    ['timeout: 90', 'Give a number and its unit'],
    ['timeout: 0m', 'is not a timeout'],
    ['timeout: 2151m', 'Give at most 2150m'],
    ['image: --privileged', 'is not an image'],
    ['image: "https://nvcr.io/a"', 'is not an image'],
    ['image: a, shmSize: 8', 'is not a size'],
    ['python: latest', 'is not a Python version'],
    ['install: [-r requirements.txt]', 'pip would read "-r requirements.txt" as an option'],
    ['install: pytest', 'Expected a list'],
    ['extras: ["a,b"]', 'is not the name of an extra'],
    ['framework: torch;x', 'is not a name to import'],
    ['artifacts: [../up]', 'is not inside the folder'],
    ['results: junitxml', 'Did you mean "junit"?|Choose from: junit, exit-code'],
    ['retries: 11', 'Give at most 10'],
    ['cache: no', 'Expected true or false, but found "no"'],
    ['module: a', 'Only a wheel job can have this key'],
    ['env: { A-B: x }', 'env.A-B: The name of a variable'],
    ['env: { A: }', 'or "" for empty text'],
    ['env: { A: "\\0" }', 'NUL'],
    ['env: { OUTPUT_DIR: x }', 'cannot be changed'],
    ['env: { A: x }, secrets: { A: y }', 'is in "env" too'],
    ['hyperparameters: { lr: 1, LR: 2 }', 'the variable \\$SM_HP_LR'],
    ['hyperparameters: { a=b: 1 }', 'cannot be empty or hold "="'],
    ['hyperparameters: { a: [.inf] }', 'a[0]: ".inf" is not a finite number'],
    ['setup: "${{ matrix.a }}"', 'no value can become shell code'],
    ['needs: [t]', 'A job can need only wheels and fixtures'],
    ['timeout: 1m, timeout: 2m', '"timeout" is already on line 2'],
    ['profiler: { detailed: { startStep: 1, durationSeconds: 2 } }', 'profiler.detailed: .*in steps or in seconds'],
    ['profiler: { python: { profilerName: perf } }', 'profiler.python.profilerName: .*cprofile, pyinstrument'],
    ['profiler: { dataloader: { metricsRegex: "(" } }', 'profiler.dataloader.metricsRegex: .*regular expression'],
    ['profiler: { localPath: "${{ Execution.Date }}" }', 'cannot hold a .* expression'],
  ])('in a job: %s', (keys, message) => {
    expect(errors(withTest(keys))).toEqual([expect.stringMatching(message.replace(/[[?]/g, '\\$&'))]);
  });

  test.each([
    ['sources: { a: {} }', 'add "url", "sdist" or "path"'],
    ['sources: { a: { url: u, path: . } }', 'Keep one of "url" and "path"'],
    ['sources: { a: { path: ., ref: main } }', 'Only a source with a "url" takes "ref"'],
    ['sources: { a: { url: u, secret: s, connection: c } }', 'Keep one of "secret" and "connection"'],
    ['sources: { a: { url: "git@example.com:a.git", secret: s } }', 'work only over HTTPS'],
    ['sources: { a: { url: --upload-pack=x } }', 'git would not read this as a repository'],
    ['sources: { a: { url: "ext::sh" } }', 'git would not read this as a repository'],
    ['sources: { a: { url: u, ref: --force } }', 'is not a git ref'],
    ['sources: { a: { url: u, ref: "a:b" } }', 'is not a git ref'],
    ['sources: { a: { url: u, ref: "${{ Parameters.R }}" } }', '--ref SOURCE=REF'],
    ['sources: { a: { sdist: --pre } }', "a project on pip's index"],
    ['sources: { a: { path: ., paths: [/etc] } }', 'is not inside the folder'],
    ['sources: { a-b: { path: . }, A_B: { path: . } }', '"a-b" and "A_B" would both become the variable $A_B_DIR'],
    ['sources: { output: { path: . } }', '$OUTPUT_DIR, which already has another meaning'],
    ['sources: { git: { path: . } }', '$GIT_DIR, which already has another meaning'],
    ['sources: { sm-model: { path: . } }', '$SM_MODEL_DIR, which already has another meaning'],
    ['sources: { -a: { path: . } }', 'Start the name with a letter'],
    ['wheels: { w: }', 'Add "source"'],
    ['wheels: { w: { command: x, index: simple } }', 'cannot name an index'],
    ['wheels: { T: { command: x } }', 'is taken by wheels.T'],
    ['fixtures: { prepare: { command: x } }', 'is taken by the job that pins'],
    ['fixtures: { "a/b": { command: x } }', 'Start the name with a letter or digit'],
    ['fixtures: { f: {} }', 'Add "command"'],
    ['fixtures: { f: { command: " " } }', 'The command is empty'],
    ['fixtures: { f: { command: [a, b] } }', 'For several lines, write "|"'],
    ['fixtures: { f: { command: x, needs: [f] } }', 'f -> f'],
    ['parameters: { P: { type: int } }', 'integer'],
    ['parameters: { P: { type: integer, default: 2.5 } }', '"2.5" is not a whole number'],
    ['parameters: { P: { type: string, default: c, allowed: [a, b] } }', 'Choose from: a, b'],
    ['channels: { stable: { parameters: { P: 1 } } }', 'There is no parameter "P"'],
    ['channels: { stable: { stamp: dev } }', 'Set "prereleases: true"'],
    ['channels: { Nightly: }', 'differs from the channel "nightly"'],
    ['publish: { channel: ../up }', 'the name of a channel'],
    ['publish: { fixtures: true }', 'no fixture to publish'],
    ['registries: { "https://nvcr.io": { secret: s } }', 'Give just the host'],
    ['maxGpuMinutes: 0', 'Give more than 0'],
  ])('beside the jobs: %s', (rest, message) => {
    expect(errors(withTest('', rest))).toEqual([expect.stringContaining(message)]);
  });

  test.each([
    'sources: { a: { url: "https://me:hunter2@example.com/a.git" } }',
    'sources: { a: { url: "https://hunter2@example.com/a.git" } }',
    'sources: { a: { url: "ssh://me:hunter2@example.com/a.git" } }',
    'sources: { a: "https://hunter2@example.com/a.git" }',
    'sources: { a: { url: u, secret: "{ hunter2 }" } }',
    'fixtures: { f: { command: x, install: ["a @ https://me:hunter2@example.com/a.whl"] } }',
  ])('with a password do not repeat it: %s', (rest) => {
    expect(errors(withTest('', rest))).toEqual([expect.not.stringContaining('hunter2')]);
  });

  test.each([
    ['', undefined, 'The description is empty'],
    ['[a]', 1, 'A pipeline is a mapping'],
    ['tests:\n  t:\n    env: { MODE: “fast” }', 3, 'Curly quotes'],
    ['tests:\n  t:\n    env: { A: “${{ matrix.a }}” }', 3, 'Curly quotes'],
    ['{\n  “name”: "a"\n}', 2, 'Curly quotes'],
    ['tests:\n  t:\n    hyperparameters: { lr:1e-5 }', 3, '"lr:1e-5" is read as a key with no value'],
    ['tests:\n  t:\n    hyperparameters: { gpus: 0,1 }', 3, '"1" is read as a key with no value'],
    ['tests:\n  t:\n    command: |\n      a\n\tb', 5, 'Indent with spaces'],
    [withTest('install: [pytest numpy]'), 2, 'one requirement in each item'],
    [withTest('install: [numpy>=1.2,<2]'), 2, '"<2" has no project name'],
    ['name: a', 1, 'The pipeline has no jobs'],
    ['tests:\n\tt: {}', 2, 'Indent with spaces'],
    ['tests:\n  t:\n    env: { A: ${{ matrix.a }} }', 3, 'put a value that holds ${{ }} in quotes'],
    ['tests:\n  t:\n    command: echo a: b', 3, 'in quotes'],
    ['tests:\n  t:\n    artifacts: [*.log]', 3, 'starts with "*" in quotes'],
    ['name:\u00a0a\ntests: {}', 1, 'no-break space'],
    ['```yaml\nname: a\n```', 1, 'Markdown fence'],
    ['// about\n{ "name": "a" }', 1, 'A comment starts with "#"'],
    ['tests: { t: { command: x } }\n\u200bname: a', 2, 'Unknown key "\\u{200b}name". Did you mean "name"?'],
    ['name: !Ref a', 1, 'starts with "!" in quotes'],
    ['name: a\n---\nname: b', 2, 'A second YAML document'],
  ])('in the YAML: %j', (text, line, message) => {
    const [only, ...others] = findings(text, 'error');
    expect([only?.line, only?.message, others]).toEqual([line, expect.stringContaining(message), []]);
  });

  test('in reading a file name the cause', () => {
    const folder = tempFolder({ 'wide.yaml': Buffer.from(`\ufeff${SMALL}`, 'utf16le'), 'größe 1.yaml': SMALL });
    expect(readPipelineFile(join(folder, 'größe 1.yaml')).name).toBe('small');
    expect(() => readPipelineFile(join(folder, 'wide.yaml'))).toThrow('Save it as UTF-8');
    expect(() => readPipelineFile(join(folder, 'absent.yaml'))).toThrow('there is no such file');
    expect(() => readPipelineFile(folder)).toThrow('it is a folder');
  });
});

describe('warnings leave a description valid', () => {
  const wheel = 'wheels: { w: { command: x, matrix: { py: [1, 2] } } }';
  test.each([
    [wheel, 'nothing can be published'],
    [withTest('matrix: { py: [1] }', wheel), 'No test installs the wheels of w[py=2]'],
    [withTest('matrix: { py: [1, 2, 3] }', wheel), 't[py=3] installs no wheel'],
    [withTest('needs: [f]', 'fixtures: { f: { command: x, optional: true } }'), '"f" is optional, but this job is not'],
    [withTest('shmSize: 1g'), 'does nothing without an "image"'],
    [withTest('hyperparameters: { cuda: 12.10, lr: 0.10 }'), '12.10 is passed as the float 12.1'],
    [withTest('hyperparameters: { seed: 007 }'), '"007" is passed as the int 7'],
    [withTest('setup: pytest –-co'), '– is a typographic'],
    [withTest('setup: echo “$HOME”'), '“ is a typographic'],
    [withTest('setup: "pip\u00a0list"'), 'invisible character "\\u{a0}"'],
    [withTest('', 'sources: { a: { url: u, ref: main\u200b } }'), 'invisible character "\\u{200b}"'],
    [withTest('env: { A: "${ matrix.py }" }'), '"${ matrix.py" is not an expression'],
    [withTest('env: { A: "{{ Parameters.A }}" }'), '"{{ Parameters.A" is not an expression'],
    ['tests:\n  t:\n    command:\n      make\n      pytest\n', 'Lines 4 to 5 are joined into one'],
    [withTest('matrix: { py: [3.10] }, matrixExclude: [{ py: 3.1 }]'), 'Did you mean "3.10"?'],
    [withTest('', 'publish: { channel: nighty }'), 'Did you mean "nightly"?'],
  ])('%s', (text, message) => {
    expect(warnings(text)).toEqual([expect.stringContaining(message)]);
    expect(validatePipeline(text)).toMatchObject({ pipeline: {}, diagnostics: [{ line: expect.any(Number) }] });
  });

  test.each([
    'fixtures: { f: { command: x } }',
    withTest(''),
    withTest('env: { A: "“a”" }, hyperparameters: { a: , n: 0 }'),
    withTest(
      `install: ["a >= 1, < 2", "a[b, c]", "a; os_name == 'nt' or os_name == 'x'", "a @ file:///a b", ./my dir]`,
    ),
    'tests:\n  t:\n    command: |\n      echo "“a” –b" # it’s fine\n    setup: >\n      a\n      b\n',
    withTest('', 'wheels: { a: { command: x }, b: { command: x, optional: true } }'),
    withTest('', 'sources: { a: { url: "ssh://git@example.com/a@b.git" }, b: { url: "git@example.com:b.git" } }'),
  ])('and there are none for %s', (text) => {
    expect(validatePipeline(text).diagnostics).toEqual([]);
  });
});

test("a ref may be CodeBuild's spelling of a pull request's commit, and no other revision", () => {
  const commit = 'a'.repeat(40);
  expect(refProblem(`refs/pull/7/head^{${commit}}`)).toBeUndefined();
  for (const ref of [`main^{${commit}}`, 'refs/pull/7/head^{tree}']) expect(refProblem(ref)).toContain('not a git ref');
});

test('a mistake in the top-level "env" is reported once, at its own place', () => {
  expect(errors(withTest('', 'env: { OUTPUT_DIR: x, A: "${{ matrix.a }}" }'))).toEqual([
    expect.stringMatching(/^\$.env.OUTPUT_DIR: .*cannot be changed/),
    expect.stringMatching(/^\$.env.A: .*cannot hold a/),
  ]);
});
