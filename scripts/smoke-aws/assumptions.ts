// What we assume of AWS and no test without an account can check, and what one smoke test showed of it.
import type { Machine } from '../../lib/config/machine';
import type { JobSummary, RunSummary } from '../../lib/records/summary';

/** The first branch of NVIDIA's driver that runs CUDA 13, which `pip install torch` now needs. */
const CUDA_13_DRIVER = 580;

export interface Observed {
  readonly machine: Machine;
  readonly encrypted: boolean;
  readonly deployed: boolean;
  readonly run?: RunSummary;
  readonly destroyed: boolean;
}

/** Whether it held is undefined if the test did not get far enough to see. */
type Assumption = readonly [what: string, held: boolean | undefined];

const jobOf = ({ run }: Observed, id: string): JobSummary | undefined => run?.jobs.find((job) => job.id === id);

/** Undefined if the job was never tried. */
const hadMachine = (job?: JobSummary): boolean | undefined =>
  job?.result && job.result.failure?.code !== 'infrastructure';

export function describeAssumptions(observed: Observed): string {
  const gpu = jobOf(observed, 'gpu')?.result?.gpu;
  const assumptions = [ofStack, ofGpuJob, ofBareJob, ofBatch, ofKey].flatMap((group) => group(observed));
  const word = (held: boolean | undefined): string =>
    held === undefined ? 'not seen' : held ? 'held' : 'DID NOT HOLD';
  return [
    gpu ? `The job had ${gpu.count} × ${gpu.model}, with driver ${gpu.driver}.` : 'The job saw no GPU.',
    ...assumptions.map(([what, held]) => `  ${word(held).padEnd(12)}  ${what}`),
  ].join('\n');
}

function ofStack({ deployed, run, destroyed }: Observed): Assumption[] {
  const wasTested = run?.jobs.every(({ status, optional }) => optional || status === 'passed');
  return [
    ['CloudFormation deploys the stack at the first try', deployed],
    [
      "S3 takes the conditional copy that publishes a run's wheel",
      wasTested ? Boolean(run?.published.length) : undefined,
    ],
    ['The stack can be deleted', deployed ? destroyed : undefined],
  ];
}

function ofGpuJob(observed: Observed): Assumption[] {
  const { gpus, backend } = observed.machine;
  const job = jobOf(observed, 'gpu');
  const { gpu, gpuUse, tests } = job?.result ?? {};
  const capability: Assumption = [
    `Its compute capability is ${gpus?.capability}`,
    gpu && gpu.capability === gpus?.capability,
  ];
  return [
    [
      `${backend === 'batch' ? 'Batch' : 'CodeBuild'} runs the job at the first attempt`,
      hadMachine(job) && job?.attempts.length === 1,
    ],
    ["The job's container gets a GPU", hadMachine(job) ? gpu !== undefined : undefined],
    [`The machine has ${gpus?.count} of them`, gpu && gpu.count === gpus?.count],
    ...(gpus?.capability ? [capability] : []),
    [`The driver is ${CUDA_13_DRIVER} or later`, gpu && Number.parseInt(gpu.driver, 10) >= CUDA_13_DRIVER],
    ["nvidia-smi in the container shows the job's use of the GPU", tests && gpuUse?.used === true],
    ['With awsCredentials, the container can reach its role', tests && tests.skipped === 0],
  ];
}

function ofBareJob(observed: Observed): Assumption[] {
  const job = jobOf(observed, 'bare');
  const tests = job?.result?.tests;
  const passed = (test: string): boolean | undefined =>
    tests && !tests.failures.some(({ name }) => name.endsWith(test));
  const onBatch: Assumption[] = [
    ['It has glibc 2.34', passed('test_glibc')],
    ["It does not have the machine's Docker socket", passed('test_no_socket')],
  ];
  return [
    ['A job with no image gets a Python that installs the wheel', job?.result && tests !== undefined],
    ['Its ssl and hashlib work', passed('test_openssl')],
    ...(observed.machine.backend === 'batch' ? onBatch : []),
  ];
}

function ofBatch(observed: Observed): Assumption[] {
  const { backend, instance, spot } = observed.machine;
  if (backend !== 'batch') return [];
  const job = jobOf(observed, 'gpu');
  // A job with no machine does not tell which of these is to blame.
  const started = hadMachine(job) || undefined;
  const onSpot: Assumption = [
    'A spot machine takes the job',
    job?.result && started === true && job.attempts.length === 1,
  ];
  return [
    [`Batch takes ${instance?.type}, and its larger sizes`, observed.deployed || undefined],
    ['Step Functions submits to a queue with fair turns', started],
    ['A subnet in every zone, whether or not it offers the type, does not block the queue', started],
    ["A machine's role, which may join only its own cluster, is enough", started],
    ...(spot ? [onSpot] : []),
  ];
}

function ofKey(observed: Observed): Assumption[] {
  const { encrypted, machine, deployed, run } = observed;
  if (!encrypted) return [];
  const disks: Assumption = ["EC2 may encrypt a machine's disk with it", hadMachine(jobOf(observed, 'gpu'))];
  return [
    ['The state machine runs under the key', deployed ? Boolean(run?.jobs.length) : undefined],
    ...(machine.backend === 'batch' ? [disks] : []),
  ];
}
