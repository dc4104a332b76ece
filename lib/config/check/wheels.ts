// What the description shows of its wheels' way to their tests and their channel. A run would find out the same, but
// only after every compile. Where a build may do something that the description does not show, it is given the benefit.

import { groupBy, remembered } from '../../base/collections';
import { sha256 } from '../../base/hash';
import { variableName } from '../../base/text';
import { type CudaArch, formatCudaArch, parseCudaArch } from '../../wheels/gpus';
import { targetRunsOn } from '../../wheels/runs-on';
import { hasExpression, parseTemplate } from '../expressions/parse';
import { cellTexts } from '../expressions/settings';
import { TEMPLATED_KEYS, textsOf } from '../expressions/template';
import type { Findings } from '../findings';
import { spellCudaArchs } from '../formats';
import type { JobDescription, JobKey } from '../job-keys';
import { machineOf } from '../machine';
import { type Job, type Pipeline, SECTIONS } from '../pipeline';
import { hasToken, type Path, writeDescription } from '../tree';

/** What the description says of the wheels of one cell. */
interface Build {
  readonly job: Job;
  readonly architecture?: string;
  readonly python?: string;
  /** The same for two cells whose wheels have one name in one index. */
  readonly name: string;
  /** The same for two cells whose wheels are of one project, and suit a Python equally well. */
  readonly fit: string;
  /** Differs between two cells whose wheels cannot be the same file. */
  readonly bytes: string;
  /** Its wheels run on its own processor only. */
  readonly isNative: boolean;
  /** The GPUs of which a test must have one. None where only a run can tell. */
  readonly archs: readonly CudaArch[];
}

export function checkWheels({ jobs, maxGpuMinutes }: Pipeline, findings: Findings): void {
  const recipes = new Map<string, ReturnType<typeof recipeOf>>();
  const builds = new Map<string, Build>();
  for (const job of jobs.filter(({ kind }) => kind === 'wheel')) {
    const recipe = remembered(recipes, job.name, () => recipeOf(job.template.description));
    builds.set(job.id, buildOf(job, recipe));
    warnOfFamilies(job, findings);
  }
  if (builds.size === 0) return;
  refuseTwins([...builds.values()], findings);
  const tested = new Set<Build>();
  for (const job of jobs) {
    const given = job.needs.flatMap((id) => builds.get(id) ?? []);
    refuseRivals(job, given, findings);
    refuseProcessor(job, given, findings);
    if (job.kind !== 'test') continue;
    for (const build of installedBy(job, given)) tested.add(build);
    warnOfKernels(job, given, findings);
    if (given.length > 0) refuseBudget(job, maxGpuMinutes, findings);
    else {
      const message = `${job.id} installs no wheel, because no wheel job has a cell with its values for the matrix keys that both have.`;
      findings.warn(pathOf(job), 'no-wheels', message);
    }
  }
  if (findings.hasErrors) return;
  if (!jobs.some(({ kind }) => kind === 'test')) {
    const message = 'No test installs these wheels, so nothing can be published. Add a job under "tests".';
    findings.warn(['wheels'], 'untested', message);
    return;
  }
  for (const { job } of [...builds.values()].filter((build) => !tested.has(build))) {
    const message = `No test installs the wheels of ${job.id}, so they cannot be published. Add one that does.`;
    findings.warn(pathOf(job), 'untested', message);
  }
}

const pathOf = ({ kind, name }: Job, ...keys: JobKey[]): Path => [SECTIONS[kind], name, ...keys];

const NAMING_KEYS = [
  'project',
  'module',
  'source',
  'subdirectory',
  'extraSources',
  'python',
  'repairPlatform',
] as const;
const INPUT_KEYS = ['install', 'cudaArchs', 'env', 'image', 'label'] as const;
const ARM = /aarch64|arm64/i;
/** The variables of the tools, which say where packages come from and how to compile. */
const TOOL_VARIABLE =
  /^(?:(?:PIP|UV)_(?!PYTHON$)|NVCC_|CUDA_(?:HOME|PATH)$|MAX_JOBS$|CUDAARCHS$|TORCH_CUDA_ARCH_LIST$)/;
/** A command that only installs packages. */
const PIP_INSTALL = /\bpip3? install\b[^\n;&|]*/g;
/** The release of a toolkit in the name of an image, as in `nvidia/cuda:12.6.3-devel` or `builder:rocm6.4`. */
const TOOLKIT_RELEASE = /(?<=cuda:?|rocm)\d[\d._]*/g;

/** What is the same in every cell of a wheel job. Scripts may be long, so each job's are read once. */
function recipeOf(description: JobDescription) {
  const { setup = '', command = '', env = {}, hyperparameters = {}, repair } = description;
  const scripts = `${setup}\n${command}`;
  const steps = scripts.replace(PIP_INSTALL, '');
  const wordsOf = (script: string): Set<string> => new Set(script.match(/\w+/g));
  const [inScripts, inSteps] = [wordsOf(scripts), wordsOf(steps)];
  // A variable that only "pip install" is given chooses a package, and no more.
  const variables = Object.entries(env).filter(
    ([name]) => !TOOL_VARIABLE.test(name) && (inSteps.has(name) || !inScripts.has(name)),
  );
  const written = (...keys: JobKey[]): string[] =>
    keys.flatMap((key) => textsOf(description, key).map(([text]) => text));
  const handed = keysIn([...variables.map(([, value]) => value), ...written('hyperparameters')]);
  const inSettings = keysIn(written(...TEMPLATED_KEYS));
  const hasScript = scripts.trim() !== '';
  const isInScripts = (key: string): boolean => inScripts.has(`MATRIX_${variableName(key)}`);
  return {
    kind: sha256(writeDescription([steps, variables, hyperparameters, repair ?? false])),
    inputs: sha256(scripts),
    mentionsArm: ARM.test(scripts),
    variantKeys: keysIn(written('label', 'index')),
    isInScripts,
    // A key that the description never uses must be meant for a script of the source.
    isUnclear: (key: string): boolean =>
      inSteps.has(`MATRIX_${variableName(key)}`) ||
      handed.has(key) ||
      (hasScript && !isInScripts(key) && !inSettings.has(key)),
  };
}

function buildOf(job: Job, recipe: ReturnType<typeof recipeOf>): Build {
  const texts = (key: JobKey): string[] => cellTexts(job, key);
  const digest = (...parts: unknown[]): string => sha256(JSON.stringify(parts));
  const valuesOf = (is: (key: string) => boolean) => Object.entries(job.matrix).filter(([key]) => is(key));
  const { architecture } = machineOf(job);
  const [image = ''] = texts('image');
  const platform = [architecture ?? job.compute, image.replace(TOOLKIT_RELEASE, '')];
  const kind = [recipe.kind, NAMING_KEYS.map(texts), platform, job.needs];
  const archs = declaredArchs(job);
  const compiles = job.template.description.repair === true || archs.length > 0;
  const mayCrossCompile = recipe.mentionsArm || ARM.test([image, texts('env'), texts('repairPlatform')].join());
  return {
    job,
    architecture,
    python: texts('python')[0],
    name: digest(kind, valuesOf(recipe.isUnclear), texts('label'), job.index),
    // A key that names a variant changes no tag.
    fit: digest(
      kind,
      valuesOf((key) => recipe.isUnclear(key) && !recipe.variantKeys.has(key)),
    ),
    bytes: digest(recipe.inputs, valuesOf(recipe.isInScripts), INPUT_KEYS.map(texts)),
    // A pure wheel runs anywhere, but a job is seldom moved to Arm to build one.
    isNative: (architecture === 'aarch64' || (compiles && !mayCrossCompile)) && !allows(job, 'wrong-processor'),
    archs: allows(job, 'unsupported-gpu') ? [] : archs,
  };
}

/** The matrix keys that the expressions in these texts name. */
function keysIn(texts: readonly string[]): Set<string> {
  const parts = texts.flatMap((text) => parseTemplate(text));
  return new Set(parts.flatMap((part) => (typeof part !== 'string' && part.kind === 'matrix' ? part.name : [])));
}

/** Two builds that are alike in `trait`, and are bound to give different files. */
function clashAmong(builds: readonly Build[], trait: 'name' | 'fit'): [Build, Build] | undefined {
  for (const [first, ...others] of groupBy(builds, (build) => build[trait]).values()) {
    const other = others.find(({ bytes }) => bytes !== first?.bytes);
    if (first && other) return [first, other];
  }
  return undefined;
}

/** The matrix key, if there is one, by which two cells are told apart. */
function keyBetween([{ job: one }, { job: other }]: readonly [Build, Build]): string | undefined {
  return [...one.template.matrix.keys()].find((key) => (other.matrix[key] ?? one.matrix[key]) !== one.matrix[key]);
}

function refuseTwins(builds: readonly Build[], findings: Findings): void {
  const twins = clashAmong(builds, 'name');
  if (!twins) return;
  const key = keyBetween(twins);
  const example = key ? `, such as "${key}\${{ matrix.${key} }}"` : '';
  const message =
    `${twins[0].job.id} and ${twins[1].job.id} would build different wheels of the same name, and an index takes only one. ` +
    `Give each its own "index" or "label"${example}. If the build writes such a label itself, give the same one here.`;
  findings.error(pathOf(twins[1].job), 'same-wheel', message);
}

function refuseRivals(job: Job, given: readonly Build[], findings: Findings): void {
  const rivals = clashAmong(given, 'fit');
  if (!rivals) return;
  const [one, other] = rivals.map((build) => build.job) as [Job, Job];
  const key = one.name === other.name ? keyBetween(rivals) : undefined;
  const fix = key ? `Give this job the matrix key "${key}" too.` : 'List only one of those jobs in "needs".';
  const message = `${job.id} is given the wheels of both ${one.id} and ${other.id}, and can install only one of them. ${fix}`;
  findings.error(pathOf(job), 'rival-wheels', message);
}

const ofEachJob = (builds: readonly Build[]): Build[][] => [
  ...groupBy(builds, ({ job }) => `${job.name} ${job.project}`).values(),
];

function refuseProcessor(job: Job, given: readonly Build[], findings: Findings): void {
  const own = machineOf(job).architecture;
  const isForeign = ({ isNative, architecture = own }: Build): boolean => isNative && architecture !== own;
  if (own === undefined || !given.some(isForeign)) return;
  const [unfit] = ofEachJob(given).find((builds) => builds.every(isForeign)) ?? [];
  const isServed = given.some(
    ({ job: other, architecture }) => architecture === own && isSameProject(other, unfit?.job),
  );
  if (!unfit || isServed) return;
  const message =
    `${job.id} runs on ${own}, and cannot install what ${unfit.job.id} builds on ${unfit.architecture}. ` +
    `Give both a "compute" with the same processor. If the wheel is pure Python, write allow: [wrong-processor] in ${unfit.job.name}.`;
  findings.error(pathOf(job, 'compute'), 'wrong-processor', message);
}

function isSameProject(one: Job, other: Job | undefined): boolean {
  const placeOf = (job: Job): string => `${job.source}/${cellTexts(job, 'subdirectory')}`;
  return other !== undefined && (one.project === other.project || placeOf(one) === placeOf(other));
}

/** Of several cells of one wheel job, a test installs those for its own processor and Python. */
function installedBy(test: Job, given: readonly Build[]): Build[] {
  const wanted = { architecture: machineOf(test).architecture, python: cellTexts(test, 'python')[0] };
  const narrow = (builds: Build[], trait: keyof typeof wanted): Build[] => {
    const own = builds.filter((build) => wanted[trait] !== undefined && build[trait] === wanted[trait]);
    return own.length > 0 ? own : builds;
  };
  return ofEachJob(given).flatMap((builds) => narrow(narrow(builds, 'architecture'), 'python'));
}

function refuseBudget(test: Job, maxGpuMinutes = Number.POSITIVE_INFINITY, findings: Findings): void {
  const minutes = Math.ceil(test.timeoutSeconds / 60);
  if (minutes <= maxGpuMinutes || test.optional || !machineOf(test).gpus) return;
  const message = `${test.id} may take ${minutes} GPU minutes, so a run of at most ${maxGpuMinutes} would never start it. Shorten its "timeout", or raise "maxGpuMinutes".`;
  findings.error(pathOf(test, 'timeout'), 'budget', message);
}

/** This is no error, since a build may add kernels of its own accord, and a local run takes the GPU at hand. */
function warnOfKernels(test: Job, given: readonly Build[], findings: Findings): void {
  const { model = 'GPU', capability = '' } = machineOf(test).gpus ?? {};
  const gpu = parseCudaArch(capability);
  if (!gpu || test.template.description.compute === undefined || allows(test, 'unsupported-gpu')) return;
  const runs = ({ ptx, ...arch }: CudaArch): boolean => targetRunsOn({ ...arch, kind: ptx ? 'compute' : 'sm' }, gpu.sm);
  const unfit = given.find(({ archs }) => archs.length > 0 && !archs.some(runs));
  if (!unfit) return;
  const message =
    `On AWS, ${test.compute} has the ${model}, which can run none of the "cudaArchs" of ${unfit.job.id}. ` +
    `Add "${capability}" to them, or test on another GPU.`;
  findings.warn(pathOf(test, 'compute'), 'unsupported-gpu', message);
}

/** Other builds take the code of a family, so this is said only of a job that shows a sign of torch. */
function warnOfFamilies(wheel: Job, findings: Findings): void {
  const { framework, image, install = [], env = {} } = wheel.template.description;
  const family = declaredArchs(wheel).find(({ suffix }) => suffix === 'f');
  const usesTorch = /\b(?:py)?torch\b/i.test([framework, image, ...install].join(' '));
  if (!family || !usesTorch || Object.hasOwn(env, 'TORCH_CUDA_ARCH_LIST')) return;
  const [written, plain] = [family, { ...family, suffix: '' as const }].map(formatCudaArch);
  const message =
    `PyTorch's extension builder refuses "${written}" in $TORCH_CUDA_ARCH_LIST. Write "${plain}" here, or if the ` +
    'build passes its own flags to nvcc, set that variable in "env".';
  findings.warn(pathOf(wheel, 'cudaArchs'), 'conflict', message);
}

const allows = (job: Job, code: string): boolean => cellTexts(job, 'allow').includes(code);

function declaredArchs(wheel: Job): CudaArch[] {
  const items = cellTexts(wheel, 'cudaArchs');
  if (items.some((item) => hasExpression(item) || hasToken(item))) return [];
  return (spellCudaArchs(items) ?? []).flatMap((text) => parseCudaArch(text) ?? []);
}
