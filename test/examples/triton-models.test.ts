import { readdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { makeRepository } from '../support/git';
import { tempFolder } from '../support/paths';
import { deriveImage, describeWithPodman, podman } from '../support/podman';
import { makeWheel } from '../support/wheels';
import { copyExample, statuses } from './stand-ins';

// Each generator makes one model, named after itself and its flags, with an empty version folder.
const GENERATOR = `import os, sys
import test_util
*flags, target = sys.argv[1:]
if "--onnx" in flags:
    import onnx
folder = target.removeprefix("--models_dir=")
model = os.path.join(folder, " ".join([os.path.basename(sys.argv[0]), *flags]))
os.mkdir(model)
os.mkdir(os.path.join(model, "1"))
with open(os.path.join(model, "config.pbtxt"), "w") as config:
    print(os.environ.get("TRT_SUPPRESS_DEPRECATION_WARNINGS"), os.environ.get("LD_PRELOAD"), file=config)
`;
const KINDS = ['', 'identity_', 'reshape_', 'sequence_', 'dyna_sequence_', 'noshape_', 'trt_plugin_'];

const NGC = `mkdir -p /workspace/tensorrt/samples/python/uff_custom_plugin
printf '#!/bin/sh\\ntouch Makefile\\n' > /usr/local/bin/cmake
printf '#!/bin/sh\\ntest -f Makefile && touch libclipplugin.so\\n' > /usr/local/bin/make
chmod +x /usr/local/bin/*`;

// It has no Python until apt-get installs one.
const UBUNTU = `printf '#!/bin/sh\\n[ "$1" = update ] || ln -s %s /usr/bin/python3\\n' "$(realpath /usr/bin/python3)" > /usr/local/bin/apt-get
chmod +x /usr/local/bin/apt-get
rm /usr/bin/python /usr/bin/python3`;

const BACKENDS = ['--graphdef --savedmodel', '--netdef --libtorch', '--onnx --onnx_opset=0', '--tensorrt'];
const SHARED = {
  qa_model_repository: 'gen_qa_models.py',
  qa_variable_model_repository: 'gen_qa_models.py --variable',
  qa_identity_model_repository: 'gen_qa_identity_models.py',
  qa_reshape_model_repository: 'gen_qa_reshape_models.py --variable',
  qa_sequence_model_repository: 'gen_qa_sequence_models.py',
  qa_variable_sequence_model_repository: 'gen_qa_sequence_models.py --variable',
  qa_dyna_sequence_model_repository: 'gen_qa_dyna_sequence_models.py',
};
const MODELS = [
  ...Object.entries(SHARED).flatMap(([name, command]) => BACKENDS.map((flags) => `${name}/${command} ${flags}`)),
  ...Object.entries({ ...SHARED, qa_reshape_model_repository: 'gen_qa_reshape_models.py' })
    .slice(0, 6)
    .map(([name, command]) => `qa_ensemble_model_repository/${name}/${command} --ensemble`),
  'qa_noshape_model_repository/gen_qa_noshape_models.py --savedmodel',
  'qa_identity_big_model_repository/gen_qa_identity_models.py --tensorrt-big',
  ...['identity', 'sequence', 'dyna_sequence'].map(
    (kind) => `qa_shapetensor_model_repository/gen_qa_${kind}_models.py --tensorrt-shape-io`,
  ),
  'qa_trt_plugin_model_repository/gen_qa_trt_plugin_models.py',
];

describeWithPodman('examples/triton-models', () => {
  let example: ReturnType<typeof copyExample>;
  let triton: ReturnType<typeof makeRepository>;
  let first: Record<string, string>;

  beforeAll(async () => {
    const generators = KINDS.map((kind) => [`qa/common/gen_qa_${kind}models.py`, GENERATOR]);
    triton = makeRepository({ ...Object.fromEntries(generators), 'qa/common/test_util.py': '' });
    triton.git('checkout', '-b', 'r20.10');
    const folder = tempFolder();
    for (const version of ['1.6.0', '1.7.0']) await makeWheel({ name: 'onnx', version, folder });
    for (const tag of ['20.10-py3', '20.10-tf1-py3']) await deriveImage('python', `localhost/example-ngc:${tag}`, NGC);
    const ubuntu = await deriveImage('python', 'localhost/example-ubuntu:1', UBUNTU);
    example = copyExample(
      'triton-models',
      { '.git': triton.url, 'nvcr.io/': 'localhost/example-ngc:', ubuntu },
      folder,
    );
    first = statuses(await example.run());
  });

  afterAll(() =>
    podman(
      'rmi',
      '--force',
      ...['ngc:20.10-py3', 'ngc:20.10-tf1-py3', 'ubuntu:1'].map((name) => `localhost/example-${name}`),
    ),
  );

  test('merges four stages into twelve repositories, and publishes them', async () => {
    expect(Object.values(first)).toEqual(Array(6).fill('passed'));
    const { fixtures } = await example.cli('download', '--from', 'nightly', '--fixtures', '--out', tempFolder());
    const root = join(fixtures, '20.10');
    expect(readdirSync(root)).toHaveLength(12);
    const versions = readdirSync(root, { recursive: true, encoding: 'utf8' }).filter((path) => basename(path) === '1');
    expect(versions.sort()).toEqual(MODELS.map((model) => `${model}/1`).sort());

    const plugins = join(root, 'qa_trt_plugin_model_repository');
    expect(readdirSync(plugins)).toContain('libclipplugin.so');
    expect(readFileSync(join(plugins, 'gen_qa_trt_plugin_models.py/config.pbtxt'), 'utf8')).toMatch(
      /^1 .*qa_trt_plugin_model_repository\/libclipplugin\.so\n$/,
    );
  });

  test('reruns only the stage whose input changed', async () => {
    triton.commit({ 'README.md': 'Not a generator.' });
    expect(statuses(await example.run('--param', 'OnnxVersion=1.7.0'))).toMatchObject({
      onnx: 'passed',
      pytorch: 'cached',
      tensorflow: 'cached',
      tensorrt: 'cached',
    });
  });
});
