import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { machineOf } from '../../../lib/config/machine';
import { ROOT, tempFolder } from '../../support/paths';
import { COMMIT, fixture, mustPass, runJob, SAVE_VARIABLES, snapshot, unpack, variablesOf } from '../jobs';

const HOST = {
  GITHUB_TOKEN: 'git-token',
  GIT_ASKPASS: '/bin/askpass',
  AWS_SECRET_ACCESS_KEY: 'made-up-secret-key',
  AWS_CONTAINER_CREDENTIALS_RELATIVE_URI: '/v2/credentials/made-up',
  AWS_DEFAULT_REGION: 'eu-west-1',
  CODEBUILD_BUILD_ID: 'gpu-project:1234',
  CODEBUILD_AUTH_TOKEN: 'internal',
  UV_DEFAULT_INDEX: 'https://me:index-password@index.invalid/simple',
  no_proxy: 'localhost',
  HOME: tempFolder({
    '.aws/credentials': 'from the file',
    '.pip/pip.conf': '[global]\ntrusted-host = index.invalid\n',
  }),
};

describe('a job on CodeBuild', () => {
  let result: Awaited<ReturnType<typeof mustPass>>;
  let env: Record<string, string>;
  let read: (path: string) => string;
  beforeAll(async () => {
    const script = `import json, os, sys
def load(path): return open(path).read()
config = os.environ["SM_INPUT_CONFIG_DIR"]
json.dump({
    "argv": sys.argv[1:],
    "hyperparameters": json.loads(load(config + "/hyperparameters.json")),
    "profiler": load(os.environ["SMPROFILER_CONFIG_PATH"]),
    "merged": sorted(os.listdir(os.environ["FIXTURES_DIR"] + "/models")),
    "training": sorted(os.listdir(os.environ["SM_CHANNEL_TRAINING"] + "/models")),
    "rules": load(os.environ["RULES_CODEBUILD_SRC_DIR"] + "/rule.txt"),
    "home": os.listdir(os.path.expanduser("~")),
    "folders": all(os.path.isdir(os.environ[name]) for name in ["SM_MODEL_DIR", "SM_OUTPUT_DATA_DIR"]),
}, open(os.environ["OUTPUT_DIR"] + "/seen.json", "w"))`;
    result = await mustPass({
      command: `python train.py "$@"; echo "$UV_DEFAULT_INDEX"; ${SAVE_VARIABLES}`,
      setup: 'export FROM_SETUP="two\nlines"; cd /; exit 0',
      env: { TRICKY: `'$(touch x)' "a"\n\`b\` é`, UID: '7' },
      hyperparameters: {
        filter: '"gpu and not slow"',
        tag: '""',
        archs: '["sm_80", "sm_90"]',
        amp: 'false',
        'max-lr': '4.0',
      },
      profiler: '{"ProfilingParameters":{}}',
      hostEnv: HOST,
      run: { host: 'aws', accountId: '123456789012' },
      task: {
        machine: machineOf('cpu-small'),
        source: 'core',
        sources: {
          core: { ...(await snapshot({ 'train.py': script })), commitTime: 1_700_000_000 },
          rules: await snapshot({ 'rule.txt': 'a rule' }, 'b'.repeat(40)),
        },
        matrix: { 'cuda-version': '12.10' },
        fixtures: [
          await fixture('training', { 'models/a': '' }, 'training[n=1]'),
          await fixture('training', { 'models/b': '' }, 'training[n=2]'),
          await fixture('onnx', { 'models/c': '' }),
        ],
      },
    });
    env = await variablesOf(result);
    ({ read } = await unpack(result.outputs.fixture?.archive));
  });

  test('has the variables of its sources, its run and its build', () => {
    const url =
      'https://eu-west-1.console.aws.amazon.com/codebuild/home?region=eu-west-1#/builds/gpu-project:1234/view/new';
    expect(env).toMatchObject({
      CORE_COMMIT: COMMIT,
      RULES_COMMIT: 'b'.repeat(40),
      CORE_DIR: env.PWD,
      CODEBUILD_SRC_DIR: env.PWD,
      CODEBUILD_SRC_DIR_RULES: env.RULES_DIR,
      CODEBUILD_ACCOUNT_ID: '123456789012',
      CODEBUILD_PROJECT: 'gpu-project',
      CODEBUILD_BUILD_URL: url,
      CURRENT_DATETIME: '20260304_050607',
      CURRENT_COMMIT_PATH: `20260304_050607/${COMMIT}`,
      SOURCE_DATE_EPOCH: '1700000000',
      MATRIX_CUDA_VERSION: '12.10',
      CUDA_VISIBLE_DEVICES: '',
    });
    expect(result.build).toEqual({ id: 'gpu-project:1234', url });
  });

  test('gets values as they were written, and what "setup" exported', () => {
    expect(env).toMatchObject({ TRICKY: `'$(touch x)' "a"\n\`b\` é`, UID: '7', FROM_SETUP: 'two\nlines' });
  });

  test('runs a SageMaker training script', () => {
    expect(JSON.parse(read('seen.json'))).toMatchObject({
      argv: [
        '--amp',
        'False',
        '--archs',
        "['sm_80', 'sm_90']",
        '--filter',
        'gpu and not slow',
        '--max-lr',
        '4.0',
        '--tag',
        '',
      ],
      hyperparameters: { filter: '"gpu and not slow"' },
      profiler: '{"ProfilingParameters":{}}',
      merged: ['a', 'b', 'c'],
      training: ['a', 'b'],
      rules: 'a rule',
      folders: true,
    });
    const expected = { SM_HP_ARCHS: '["sm_80","sm_90"]', SM_HP_AMP: 'false', 'SM_HP_MAX-LR': '4.0' };
    expect(env).toMatchObject({ ...expected, SM_CHANNELS: '["onnx","training"]' });
    expect(env).not.toHaveProperty('SM_CHANNEL_TRAIN');
  });

  test("sees the machine's index settings, whose passwords the log hides", () => {
    expect(env).toMatchObject({
      UV_DEFAULT_INDEX: HOST.UV_DEFAULT_INDEX,
      no_proxy: 'localhost',
      PIP_TRUSTED_HOST: 'index.invalid',
    });
    expect(result.text).toContain('https://me:***@index.invalid');
  });

  test('sees no token and no AWS credentials', () => {
    expect(Object.keys(env).filter((name) => /TOKEN|ASKPASS|AWS_(SECRET|ACCESS|CONTAINER)/.test(name))).toEqual([]);
    expect(JSON.parse(read('seen.json')).home).toEqual([]);
  });

  test('has every variable that the manual names', () => {
    const page = (name: string) => readFileSync(join(ROOT, 'docs', 'reference', name), 'utf8');
    const tables = page('variables.md') + /## Variables\n.*?\n## /s.exec(page('sagemaker.md'))![0];
    const firstColumns = tables.match(/^\|[^|]*/gm)!.join('');
    const examples: Record<string, string> = { SOURCE: 'RULES', KEY: 'CUDA_VERSION', NAME: 'TRAINING' };
    const names = [...firstColumns.matchAll(/`([A-Z_<>]+)`/g)].map(([, name]) =>
      name!.replace(/<(\w+)>/, (_, key) => examples[key]!),
    );
    expect(names.length).toBeGreaterThan(30);
    expect(names.filter((name) => !(name in env))).toEqual([]);
  });
});

test('a job that asks for AWS credentials has them, and its log hides them', async () => {
  const result = await mustPass({
    command: `cat ~/.aws/credentials; echo " $AWS_SECRET_ACCESS_KEY"; ${SAVE_VARIABLES}`,
    hostEnv: HOST,
    task: { awsCredentials: true },
  });
  expect(result.text).toContain('from the file ***');
  expect(await variablesOf(result)).toMatchObject({
    AWS_CONTAINER_CREDENTIALS_RELATIVE_URI: '/v2/credentials/made-up',
    SOURCE_DATE_EPOCH: '315532800',
    CODEBUILD_BUILD_URL: '',
  });
});

test('a secret reaches the job, and no log, argument list, file or artifact', async () => {
  const secret = 'sixteen-byte-key-and-more';
  const result = await mustPass({
    setup: 'true',
    command: `printf %s "\${TOKEN:0:9}"; sleep 0.1; echo "\${TOKEN:9}"; printf "me:$TOKEN" | base64
      cat /proc/$$/cmdline /proc/$PPID/cmdline > "$OUTPUT_DIR/arguments"
      grep -rlF -e "$TOKEN" "$OUTPUT_DIR/.." > "$OUTPUT_DIR/files" || true
      echo "token=$TOKEN" > report.txt`,
    artifacts: ['report.txt'],
    task: { secrets: { TOKEN: 'ci/token' } },
    hostEnv: { CI_TOKEN: secret },
  });
  expect(result.text).toMatch(/\n\*\*\*\nbWU6\*\*\*/);
  const { read } = await unpack(result.outputs.fixture?.archive);
  expect(read('arguments')).not.toContain(secret);
  expect(read('files')).toBe('');
  expect((await unpack(result.artifacts)).read('report.txt')).toBe('token=***\n');
});

test('hyperparameters that would share a variable are refused by name', async () => {
  const result = await runJob({ command: 'true', hyperparameters: { lr: '1', LR: '2' } });
  expect(result.failure).toEqual({ code: 'setup', message: expect.stringMatching(/lr.*LR|LR.*lr/) });
});
