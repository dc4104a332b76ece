import type { Machine } from '../../lib/config/machine';
import type { JobSummary } from '../../lib/records/summary';

/** The first branch of NVIDIA's driver that runs CUDA 13, which `pip install torch` now needs. */
const CUDA_13_DRIVER = 580;

/** What the GPU job showed of the things that we assume of AWS, and that no test without an account can check. */
export function describeAssumptions({ gpus, backend }: Machine, job: JobSummary | undefined): string {
  const { gpu, gpuUse, tests, failure } = job?.result ?? {};
  const hadMachine = job?.result && failure?.code !== 'infrastructure';
  const assumptions: [string, boolean | undefined][] = [
    [
      `${backend === 'batch' ? 'Batch' : 'CodeBuild'} runs the job at the first attempt`,
      job?.result && hadMachine && job.attempts.length === 1,
    ],
    ["The job's container gets a GPU", hadMachine ? gpu !== undefined : undefined],
    [`The machine has ${gpus?.count} of them`, gpu && gpu.count === gpus?.count],
    [`The driver is ${CUDA_13_DRIVER} or later`, gpu && Number.parseInt(gpu.driver, 10) >= CUDA_13_DRIVER],
    ["nvidia-smi in the container shows the job's use of the GPU", tests && gpuUse?.used === true],
    ['With awsCredentials, the container can reach its role', tests && tests.skipped === 0],
  ];
  if (gpus?.capability) {
    assumptions.splice(3, 0, [
      `Its compute capability is ${gpus.capability}`,
      gpu && gpu.capability === gpus.capability,
    ]);
  }
  const word = (held: boolean | undefined): string =>
    held === undefined ? 'not seen' : held ? 'held' : 'DID NOT HOLD';
  return [
    gpu ? `The job had ${gpu.count} × ${gpu.model}, with driver ${gpu.driver}.` : 'The job saw no GPU.',
    ...assumptions.map(([what, held]) => `  ${word(held).padEnd(12)}  ${what}`),
  ].join('\n');
}
