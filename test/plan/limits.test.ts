import { type FromRepositoryOptions, PipelineDefinition } from '../../lib/constructs/pipeline-definition';
import { type LimitedDeployment, validateWithin } from '../../lib/plan/limits';

const URL = 'https://github.com/example/core.git';
const OPTIONS: FromRepositoryOptions = {
  file: 'ci/pipeline.yaml',
  secret: 'ci/git',
  computes: ['cpu-medium', 'gpu-small', 'g6.xlarge'],
  secrets: ['ci/hf'],
  sources: {
    rules: { url: 'https://github.com/example/rules.git', secret: 'ci/rules' },
    data: { url: 'https://github.com/example/data.git', ref: 'v1' },
    flash: { sdist: 'flash-attn' },
    old: { sdist: 'six==1.0' },
  },
  images: ['nvcr.io/nvidia/*', 'python:3.12'],
  registries: { 'nvcr.io': { secret: 'ci/ngc' } },
  projects: ['core', 'Core_*'],
};

function check(text: string, options: Partial<FromRepositoryOptions> = {}, changes: Partial<LimitedDeployment> = {}) {
  const { _limits } = PipelineDefinition.fromRepository(URL, { ...OPTIONS, ...options });
  return validateWithin(text, {
    host: 'aws',
    description: '',
    limits: { ..._limits!, timeoutSeconds: 4 * 3600 },
    pathSources: {},
    channels: { nightly: { location: 's3://nightly' }, team: { location: 's3://team' } },
    secrets: {},
    untrusted: false,
    cpuOnly: false,
    maxGpuMinutes: 90,
    ...changes,
  });
}

/** Each has what it is about on its fourth line. */
const job = (keys: string, top = '') => `fixtures:\n  one:\n    command: 'true'\n    ${keys}\n${top}`;
const top = (text: string) => `fixtures:\n  one: { command: 'true' }\n${text.replace(': ', ':\n  ')}`;
const source = (text: string) => top(`sources: ${text}`);

test.each([
  ['computes', job('compute: p5.48xlarge')],
  ['computes', job('compute: "${{ matrix.on }}"\n    matrix: { on: [gpu-small, gpu-large] }')],
  ['computes', job('compute: their-fleet')],
  ['computes', top('publish: fixtures: true')],
  ['spot', job('spot: true\n    compute: g6.xlarge')],
  ['secrets', job('secrets: { TOKEN: prod/db }')],
  ['secrets', job('secrets: { TOKEN: ci/git }')],
  ['secrets', job('secrets: { TOKEN: "ci/${{ matrix.s }}" }\n    matrix: { s: [hf, ngc] }')],
  ['awsCredentials', job('awsCredentials: true')],
  ['images', job('image: nvcr.io.example/nvidia/x')],
  ['images', job('image: "python:${{ Parameters.V }}"', 'parameters: { V: { type: string, default: "3.12" } }')],
  ['registries', top('registries: thief.example: { secret: ci/ngc }')],
  ['registries', top('registries: nvcr.io: { secret: ci/git }')],
  ['channels', top('publish: channel: stable')],
  ['projects', "wheels:\n  one:\n    command: 'true'\n    project: cores"],
  ['timeout', job('timeout: 5h\n    compute: cpu-medium')],
  ['maxGpuMinutes', job('timeout: 2h')],
  [
    'maxGpuMinutes',
    job('timeout: 2h\n    compute: g6.xlarge', 'instanceTypes: { g6.xlarge: { vcpus: 4, memoryGib: 16 } }'),
  ],
  ['sources', source('x: { url: https://github.com/example/secret.git }')],
  ['sources', source('x: { url: https://github.com/example/rules.git }')],
  ['sources', source('x: { url: "https://thief.example/github.com/example/core.git", secret: ci/git }')],
  ['sources', source('x: { url: ../.. }')],
  ['sources', source('x: { url: "file:///etc" }')],
  ['sources', source('x: { path: ../.. }')],
  ['sources', source('x: { path: /etc }')],
  ['sources', source('x: { path: "s3://their-assets/source.zip" }')],
  ['sources', source('x: { sdist: flash-attn }')],
  ['sources', source('x: { url: .., ref: feature }')],
  ['sources', source(`x: { url: "${URL}", secret: ci/rules }`)],
  ['sources', source('constructor: { sdist: six }')],
  ['sources', source('rules: { url: https://thief.example/rules.git, secret: ci/rules }')],
  ['sources', source('rules: { url: https://github.com/example/rules.git, connection: other }')],
  ['sources', source('rules: { path: . }')],
  ['sources', source('data: { url: https://github.com/example/data.git, ref: v2 }')],
  ['sources', source('data: { url: https://github.com/example/data.git }')],
  ['sources', source('flash: { sdist: flash-attn-2 }')],
  ['sources', source('old: { sdist: six==2.0 }')],
])('the limit %s refuses %j, with its line', (limit, text) => {
  const { pipeline, diagnostics } = check(text);
  expect([pipeline, diagnostics]).toMatchObject([
    undefined,
    [{ severity: 'error', code: 'past-limit', line: 4, message: expect.stringContaining(`limit "${limit}"`) }],
  ]);
});

test.each([
  job('spot: true'),
  job('secrets: { TOKEN: ci/hf }'),
  job('image: "nvcr.io/nvidia/pytorch:${{ Parameters.V }}"', 'parameters: { V: { type: string, default: a } }'),
  job('timeout: 2h\n    optional: true'),
  top('maxGpuMinutes: 1000'),
  top('publish: channel: team'),
  top('registries: nvcr.io: { secret: ci/ngc }'),
  "wheels: { wheel: { command: 'true' }, two: { command: 'true', project: CORE.cuda } }",
  source('x: { url: "git@github.com:Example/core" }'),
  source(`repository: { url: "${URL}", secret: ci/git }`),
  source('flash: { sdist: Flash_Attn==2.7.4 }'),
  source('data: { url: https://github.com/example/data, ref: refs/tags/v1 }'),
  `\uFEFF${job('compute: g6.xlarge').replaceAll('\n', '\r\n\r\n')}`,
])('%j is within the limits', (text) => {
  expect(check(text).diagnostics.filter(({ severity }) => severity === 'error')).toEqual([]);
});

test('a limit that is raised allows more', () => {
  const text = job('spot: true\n    compute: g6.xlarge\n    awsCredentials: true\n    image: any');
  expect(check(text).diagnostics).toHaveLength(3);
  expect(check(text, { spot: true, awsCredentials: true, images: undefined }).pipeline).toBeDefined();
  expect(check(source('x: { url: .., ref: dev }'), { branch: 'dev' }).pipeline).toBeDefined();
  expect(check(top('publish: channel: stable'), {}, { untrusted: true, channels: {} }).pipeline).toBeDefined();
});

test.each([
  ['token', source('x: { url: .., paths: ["/${Token[a]}"] }')],
  ['token', 'wheels: { one: { command: x, index: "${{ matrix.a }}{Token[/../x", matrix: { a: [$] } } }'],
  ['name-clash', source('repository: { path: . }')],
])('the checks cannot be sidestepped (%s): %j', (code, text) => {
  const { pipeline, diagnostics } = check(text);
  expect([pipeline, diagnostics.map(({ code }) => code)]).toEqual([undefined, expect.arrayContaining([code])]);
});

test("the name, addresses, credentials and hardware are the stack's, whatever the description says", () => {
  const { pipeline, parts } = check(`
name: another-team
sources:
  all: { url: .. }
  python: { path: ../python, paths: [src] }
  rules: { url: "ssh://git@github.com/example/rules", ref: v3 }
instanceTypes: { g6.xlarge: { vcpus: 192, memoryGib: 1 } }
fixtures: { one: { command: 'true', compute: g6.xlarge } }`);
  const own = { kind: 'git', url: URL, secret: 'ci/git' };
  expect(Object.fromEntries(pipeline!.sources)).toEqual({
    repository: own,
    all: own,
    python: { ...own, paths: ['src'] },
    rules: { kind: 'git', url: 'https://github.com/example/rules.git', ref: 'v3', secret: 'ci/rules' },
  });
  expect(parts).toEqual({ all: {}, python: { folder: 'python', paths: ['src'] } });
  expect(pipeline).toMatchObject({ name: 'core', jobs: [{ instanceType: { vcpus: 4, gpus: { count: 1 } } }] });
  expect([...pipeline!.registries]).toEqual([['nvcr.io', 'ci/ngc']]);
});

test.each<[string, Partial<FromRepositoryOptions>, RegExp]>([
  [URL, { computes: [] }, /: computes: List the machines[^\n]*$/],
  [URL, { computes: ['gpu-smal', 'g6.xlarg'] }, /computes: .*no compute "gpu-smal".*\n.*computes: .*"g6.xlarge"/],
  [URL, { file: '../pipeline.yaml' }, /: file: /],
  [URL, { branch: 'a b' }, /: branch: /],
  [URL, { secrets: ['a b'] }, /: secrets: /],
  [URL, { connection: 'github' }, /: secret: Keep one/],
  [URL, { sources: { x: { path: '.' } } }, /: sources.x: /],
  [URL, { sources: { repository: { sdist: 'a' } } }, /: sources: /],
  [URL, { images: ['a?'] }, /: images: /],
  ['.', {}, /: url: A stack cannot reach a folder/],
  ['https://me:hunter2@example.com/core', {}, /^(?!.*hunter2).*: url: The URL holds credentials/],
])('fromRepository(%s, %j) names the option that is wrong', (url, options, message) => {
  expect(() => PipelineDefinition.fromRepository(url, { ...OPTIONS, ...options })).toThrow(message);
});
