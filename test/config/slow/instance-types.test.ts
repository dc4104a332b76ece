import { INSTANCE_TYPES } from '../../../lib/config/instance-types';
import { machineOf } from '../../../lib/config/machine';
import { pythonTool } from '../../support/paths';
import { mustRun } from '../../support/programs';
import { errors, read, warnings, withTest } from '../support';

const DUMP_EC2_TYPES = `
import gzip, importlib.resources, json
types = json.load(gzip.open(importlib.resources.files("moto") / "ec2/resources/instance_types.json.gz"))
print(json.dumps({name: [
    it["ProcessorInfo"]["SupportedArchitectures"][0].replace("arm64", "aarch64"),
    it["VCpuInfo"]["DefaultVCpus"],
    it["MemoryInfo"]["SizeInMiB"] / 1024,
    sum(gpu.get("Count", 0) for gpu in it.get("GpuInfo", {}).get("Gpus", [])),
] for name, it in types.items()}))`;

test("the table agrees with EC2's own descriptions, which moto keeps a copy of", async () => {
  const described = JSON.parse(await mustRun(pythonTool('python'), ['-c', DUMP_EC2_TYPES]));
  const ours = [...INSTANCE_TYPES.values()];
  expect(ours.map((it) => [it.type, it.architecture, it.vcpus, it.memoryGib, it.gpus?.count ?? 0])).toEqual(
    ours.map(({ type }) => [type, ...(described[type] ?? [])]),
  );
  expect(ours.filter(({ gpus }) => gpus && !gpus.capability)).toEqual([]);
});

test('each cell gets the machine that it names, and only an EC2 machine is a spot one', () => {
  const text = withTest('matrix: { on: [p5.4xlarge, gpu-small] }, compute: "${{ matrix.on }}", spot: true');
  const [h100, small] = read(text).jobs.map((job) => machineOf(job));
  expect(h100).toEqual({
    name: 'p5.4xlarge',
    backend: 'batch',
    instance: { type: 'p5.4xlarge', vcpus: 16, memoryGib: 256 },
    architecture: 'x86_64',
    gpus: { count: 1, model: 'H100', capability: '9.0' },
    dollarsPerMinute: 6.88 / 60,
    spot: true,
  });
  expect([small!.spot, warnings(text)]).toEqual([false, []]);
});

test('locally it is the computer at hand, with a GPU only if the type has one', () => {
  const local = (compute: string) => machineOf({ compute, spot: true }, { host: 'local' });
  expect(local('g6.xlarge')).toMatchObject({ backend: 'local', spot: false });
  expect([local('g6.xlarge').gpus, local('c7i.large').gpus]).toEqual([{}, undefined]);
});

test.each([
  ['compute: g6.xlage', 'Did you mean "g6.xlarge"?'],
  ['compute: G6.XLarge', 'Did you mean "g6.xlarge"?'],
  ['compute: ml.g5.2xlarge', 'Did you mean "g5.2xlarge"?'],
  ['compute: p5.xlarge', 'Its family has p5.4xlarge, p5.48xlarge.'],
  ['compute: p6b200.48xlarge', 'Did you mean "p6-b200.48xlarge"?'],
  ['compute: p9-next.48xlarge', 'describe it under "instanceTypes"'],
  ['compute: g6.xlarge, gpus: 2', 'has one GPU, and the job asks for 2. Set "compute" to g6.12xlarge.'],
  ['compute: g6.xlarge, gpus: 9', 'No single machine has that many.'],
  ['compute: c7i.large, requireGpuUse: true', 'c7i.large has no GPU'],
])('%s is refused', (keys, message) => {
  expect(errors(withTest(keys))).toEqual([expect.stringContaining(message)]);
});

test('spot on CodeBuild alone gets a warning', () => {
  expect(warnings(withTest('spot: true'))).toEqual([expect.stringContaining('CodeBuild has no spot machines')]);
});

describe('a type that the description declares', () => {
  const declared = (hardware: string, keys = '') =>
    `${withTest(`compute: g9.xlarge, ${keys}`)}instanceTypes: { g9.xlarge: { vcpus: 4, memoryGib: 32, ${hardware} } }\n`;

  test('is known as those of the table are, also after the description was stored', () => {
    const stored = read(declared('gpus: 1, gpuModel: X1, capability: 13.0, dollarsPerHour: 3')).text;
    expect(machineOf(read(stored).jobs[0]!)).toMatchObject({
      backend: 'batch',
      gpus: { count: 1, model: 'X1', capability: '13.0' },
      dollarsPerMinute: 0.05,
    });
    expect(errors(declared('gpus: 1', 'gpus: 2'))).toEqual([expect.stringContaining('g9.xlarge has one GPU')]);
  });

  test('is checked against the kernels that a wheel is built for', () => {
    const wheel = 'sources: { s: { path: . } }\nwheels: { w: { source: s, cudaArchs: ["8.9"] } }';
    expect(warnings(declared('gpus: 1, capability: 13.0') + wheel)).toEqual([expect.stringContaining('Add "13.0"')]);
  });

  test.each([
    ['capability: 13.0', 'Add "gpus"'],
    ['gpus: 1, capability: sm_90', 'such as 8.9'],
    ['architecture: arm64', 'aarch64'],
  ])('with %s has one error', (hardware, message) => {
    expect(errors(declared(hardware))).toEqual([expect.stringContaining(message)]);
  });
});
