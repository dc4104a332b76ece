import { toPlain } from '../../lib/base/values';
import { splitByCriteria, type TrainingEnvironment, toCmdArgs, toEnvVars, validateTraining } from '../../lib/sagemaker';

const ONE_HOST = { hosts: ['algo-1'], current_host: 'algo-1' };

function job(files: object, context?: object) {
  const text = JSON.stringify({ hyperparameters: {}, resourceConfig: ONE_HOST, inputDataConfig: {}, ...files });
  const { valid, diagnostics, effective } = validateTraining(text, context);
  const findings = diagnostics.map(({ severity, code, path }) => `${severity} ${code} ${path}`);
  return { valid, findings, ...(toPlain(effective) as TrainingEnvironment) };
}

describe('mappings', () => {
  test('arguments are sorted by code point, and written as Python writes them', () => {
    const mapping =
      '{"🚀":null,"～～":true,"9":4.0,"10":1e-5,"":[1,"it\'s",{"z":NaN,"a":null}],"d":{"z":"a b","a":{"k":"v"}}}';
    expect(toCmdArgs(mapping)).toEqual([
      ...['', `[1, "it's", {'z': nan, 'a': None}]`],
      ...['--10', '1e-05', '-9', '4.0', '-d', "a={'k': 'v'},z=a b", '--～～', 'True', '-🚀', ''],
    ]);
  });

  test('variables hold sorted, ASCII-only JSON', () => {
    expect(toEnvVars({ maß: { z: 'é', a: [true, 0.5, 4] }, 'a-b': 'é', none: null, '': 1 })).toEqual({
      SM_MASS: '{"a":[true,0.5,4],"z":"\\u00e9"}',
      'SM_A-B': 'é',
      SM_NONE: '',
      '': '1',
    });
  });

  test('what no process can be given is refused, by key', () => {
    expect(() => toEnvVars({ lr: 1, LR: 2 })).toThrow('"lr" and "LR"');
    expect(() => toEnvVars({ 'a=b': 1 })).toThrow('"a=b"');
    expect(() => toEnvVars({ text: 'a\0' })).toThrow('"text"');
    expect(() => toCmdArgs({ text: { k: '\ud800' } })).toThrow('"text"');
    expect(toCmdArgs({ text: ['\ud800\0'] })).toEqual(['--text', "['\\ud800\\x00']"]);
    expect(() => toCmdArgs('[]')).toThrow('must be an object');
  });

  test('a split keeps values and order, from an object or from text', () => {
    const text = '{"z_b":[1],"__proto__":2,"z_a":null,"Z_c":0.5,"k":true}';
    for (const mapping of [text, JSON.parse(text)]) {
      expect(JSON.stringify(splitByCriteria(mapping, { keys: ['k', 'absent'], prefix: 'z_' }))).toBe(
        '{"included":{"z_b":[1],"z_a":null,"k":true},"excluded":{"__proto__":2,"Z_c":0.5}}',
      );
      expect(splitByCriteria(mapping, { prefix: '' }).included).toEqual({});
    }
    expect(() => splitByCriteria({}, { keys: 'ab' as never })).toThrow('list of strings');
  });
});

describe('a job', () => {
  test('has 31 fixed variables, and 37 fields in SM_TRAINING_ENV', () => {
    const { env } = job({}, { baseDir: '/ml', numCpus: 8, numGpus: 2 });
    expect(Object.keys(env)).toHaveLength(31);
    expect(Object.keys(JSON.parse(env.SM_TRAINING_ENV))).toHaveLength(37);
    expect(env).toMatchObject({
      SM_MODEL_DIR: '/ml/model',
      SM_MODULE_DIR: '/ml/code',
      SM_MODULE_NAME: 'None',
      SM_USER_ENTRY_POINT: '',
      SM_NUM_CPUS: '8',
      SM_NUM_GPUS: '2',
      SM_LOG_LEVEL: '20',
    });
  });

  test("decodes each string once, and keeps SageMaker's own keys from the script", () => {
    const user = { a: '"10"', b: ' 10\n', c: '007', d: 'True', e: '9'.repeat(5000) };
    const reserved = { sagemaker_program: '"train.py"', sagemaker_job_name: '123', sagemaker_mpi_enabled: 'true' };
    const { env, args, findings } = job({ hyperparameters: { ...user, ...reserved } });
    expect(env.SM_HPS).toBe(`{"a":"10","b":10,"c":"007","d":"True","e":${user.e}}`);
    expect(args).toEqual(['-a', '10', '-b', '10', '-c', '007', '-d', 'True', '-e', user.e]);
    expect(env).toMatchObject({
      SM_USER_ARGS: JSON.stringify(args),
      SM_MODULE_NAME: 'train',
      SM_FRAMEWORK_PARAMS: '{"sagemaker_mpi_enabled":true}',
      SM_DISTRIBUTION_INSTANCE_GROUPS: '["homogeneousCluster"]',
    });
    expect(findings).toEqual([]);
  });

  test('finds the master of a mixed cluster', () => {
    const instance_groups = [
      { instance_group_name: 'data', hosts: ['a'] },
      { instance_group_name: 'gpu', hosts: ['c', 'b'] },
    ];
    const { env } = job({
      hyperparameters: { sagemaker_distribution_instance_groups: '["gpu"]' },
      resourceConfig: {
        hosts: ['a', 'b', 'c'],
        current_host: 'c',
        current_group_name: 'gpu',
        instance_groups,
        topology: [1],
      },
    });
    expect(env).toMatchObject({
      SM_IS_HETERO: 'true',
      SM_CURRENT_INSTANCE_GROUP_HOSTS: '["c","b"]',
      SM_TOPOLOGY: '[1]',
    });
    expect(JSON.parse(env.SM_TRAINING_ENV)).toMatchObject({
      distribution_hosts: ['c', 'b'],
      master_hostname: 'c',
      is_master: true,
    });
  });

  test('reads the variables that the toolkit reads', () => {
    const context = {
      env: {
        SAGEMAKER_PROGRAM: '',
        SAGEMAKER_BASE_DIR: '/b',
        SM_HP_MP_PARAMETERS: '{}',
        SAGEMAKER_CONTAINER_LOG_LEVEL: 'x',
      },
    };
    const { env } = job({ hyperparameters: { sagemaker_program: 'p.py' } }, context);
    expect(env).toMatchObject({
      SM_USER_ENTRY_POINT: 'p.py',
      SM_MODULE_NAME: '',
      SM_INPUT_DIR: '/b/input',
      SM_LOG_LEVEL: '20',
    });
    expect(JSON.parse(env.SM_TRAINING_ENV).is_modelparallel_enabled).toBe(false);
  });

  test.each([
    [{ hyperparameters: { v: '3.10' } }, 'warning T6 $.hyperparameters.v'],
    [{ hyperparameters: { 'a-b': '1' } }, 'warning T8 $.hyperparameters.a-b'],
    [{ hyperparameters: { sagemaker_mpi_enabled: 'False' } }, 'warning T18 $.hyperparameters.sagemaker_mpi_enabled'],
    [{ inputDataConfig: { train: {}, Train: {} } }, 'error T9 $.inputDataConfig.Train'],
    [{ hyperparameters: { v: '"\\u0000"' } }, 'error T10 $.hyperparameters.v'],
    [{ hyperparameters: [] }, 'error T14 $.hyperparameters'],
    [{ resourceConfig: { ...ONE_HOST, hosts: [] } }, 'error T14 $.resourceConfig.hosts'],
    [
      { resourceConfig: { ...ONE_HOST, instance_groups: [{}] } },
      'error T14 $.resourceConfig.instance_groups[0].instance_group_name',
    ],
    [
      { hyperparameters: { sagemaker_distribution_instance_groups: 'gpu' } },
      'error T15 $.hyperparameters.sagemaker_distribution_instance_groups',
    ],
    [{ hyperparameters: { v: '['.repeat(101) + ']'.repeat(101) } }, 'error LIMIT $.hyperparameters.v'],
    [{ hyperparameters: { v: 'x'.repeat(2 ** 20) } }, 'error LIMIT $'],
  ])('diagnostic %#', (files, finding) => {
    expect(job(files)).toMatchObject({ valid: finding.startsWith('warning'), findings: [finding] });
  });

  test("a key that is spelled as in SageMaker's API is named", () => {
    expect(validateTraining('{"HyperParameters": {}}').diagnostics).toMatchObject([
      { code: 'T14', message: expect.stringContaining('Write "HyperParameters" as "hyperparameters"') },
    ]);
  });

  test('a bad context or bad JSON is a diagnostic, and a byte order mark is harmless', () => {
    expect(job({}, { numGpus: '1' }).findings).toEqual(['error CONTEXT $']);
    expect(validateTraining('{\n,').diagnostics).toMatchObject([{ code: 'JSON', line: 2 }]);
    const text = JSON.stringify({ hyperparameters: {}, resourceConfig: ONE_HOST, inputDataConfig: {} }, null, 2);
    expect(validateTraining(`\ufeff${text.replaceAll('\n', '\r\n')}`)).toEqual(validateTraining(text));
  });
});
