import { type CudaArch, formatCudaArch, parseCudaArch } from '../../wheels/gpus';
import { targetRunsOn } from '../../wheels/runs-on';
import { resolveEarly } from '../expressions/settings';
import type { Findings } from '../findings';
import { spellCudaArchs } from '../formats';
import { machineOf } from '../machine';
import { type Job, type Pipeline, SECTIONS } from '../pipeline';
import { hasToken } from '../tree';

/** Warns of what is legal, but seldom meant. */
export function advise({ jobs }: Pipeline, findings: Findings): void {
  const wheels = new Map(jobs.filter(({ kind }) => kind === 'wheel').map((job) => [job.id, job]));
  const tests = jobs.filter(({ kind }) => kind === 'test');
  if (wheels.size === 0) return;
  for (const wheel of wheels.values()) adviseOfFamilies(wheel, findings);
  if (tests.length === 0) {
    const message = 'No test installs these wheels, so nothing can be published. Add a job under "tests".';
    findings.warn(['wheels'], 'untested', message);
    return;
  }

  const warn = (job: Job, code: string, message: string): void =>
    findings.warn([SECTIONS[job.kind], job.name], code, message);
  const tested = new Set(tests.flatMap(({ needs }) => needs));
  for (const wheel of [...wheels.values()].filter(({ id }) => !tested.has(id))) {
    warn(
      wheel,
      'untested',
      `No test installs the wheels of ${wheel.id}, so they cannot be published. Add one that does.`,
    );
  }
  for (const test of tests.filter(({ needs }) => !needs.some((id) => wheels.has(id)))) {
    warn(
      test,
      'no-wheels',
      `${test.id} installs no wheel, because no wheel job has a cell with its values for the matrix keys that both have.`,
    );
  }
  adviseOfKernels(wheels, tests, findings);
}

/** The run would refuse such a test too, but only after the compile. */
function adviseOfKernels(wheels: ReadonlyMap<string, Job>, tests: readonly Job[], findings: Findings): void {
  const declared = new Map([...wheels].map(([id, wheel]) => [id, declaredArchs(wheel)]));
  const accepts = ({ template }: Job): boolean => template.description.allow?.includes('unsupported-gpu') ?? false;
  // A test that names no compute may be meant for the GPU at hand.
  for (const test of tests.filter((one) => one.template.description.compute !== undefined && !accepts(one))) {
    const { model = 'GPU', capability = '' } = machineOf(test).gpus ?? {};
    const gpu = parseCudaArch(capability);
    const unfit = test.needs.find((id) => {
      const [wheel, archs = []] = [wheels.get(id), declared.get(id)];
      return gpu && wheel && archs.length > 0 && !accepts(wheel) && !archs.some((arch) => archRunsOn(arch, gpu));
    });
    if (unfit === undefined) continue;
    const message =
      `On AWS, ${test.compute} has the ${model}, which can run none of the "cudaArchs" of ${unfit}. ` +
      `Add "${capability}" to them, or test on another GPU.`;
    findings.warn(['tests', test.name, 'compute'], 'unsupported-gpu', message);
  }
}

/** Other builds take the code of a family, so this is said only of a job that shows a sign of torch. */
function adviseOfFamilies(wheel: Job, findings: Findings): void {
  const { framework, image, install = [], env = {} } = wheel.template.description;
  const family = declaredArchs(wheel).find(({ suffix }) => suffix === 'f');
  const usesTorch = /\b(?:py)?torch\b/i.test([framework, image, ...install].join(' '));
  if (!family || !usesTorch || Object.hasOwn(env, 'TORCH_CUDA_ARCH_LIST')) return;
  const [written, plain] = [family, { ...family, suffix: '' as const }].map(formatCudaArch);
  const message =
    `PyTorch's extension builder refuses "${written}" in $TORCH_CUDA_ARCH_LIST. Write "${plain}" here, or if the ` +
    'build passes its own flags to nvcc, set that variable in "env".';
  findings.warn(['wheels', wheel.name, 'cudaArchs'], 'conflict', message);
}

/** None where only a run can tell. */
function declaredArchs(wheel: Job): CudaArch[] {
  const items = (wheel.template.description.cudaArchs ?? []).map((item) => resolveEarly(item, wheel, {}));
  const known = items.filter((item) => item !== undefined && !hasToken(item)) as string[];
  return known.length < items.length ? [] : spellCudaArchs(known).flatMap((text) => parseCudaArch(text) ?? []);
}

function archRunsOn({ ptx, ...arch }: CudaArch, gpu: CudaArch): boolean {
  return targetRunsOn({ ...arch, kind: ptx ? 'compute' : 'sm' }, gpu.sm);
}
