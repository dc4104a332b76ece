import { posix } from 'node:path';
import { inspect } from 'node:util';
import { context } from '../../../cdk.json';
import { devDependencies, peerDependencies } from '../../../package.json';
import { possibleImages } from '../../config/expressions/settings';
import type { Pipeline } from '../../config/pipeline';
import { isFolder } from '../../config/sources';
import { isOwnSource } from '../../plan/limits';
import { normalizeProject } from '../../wheels/names';
import type { Checkout } from '../checkout';
import { DEFAULT_FILE } from '../options';
import type { Tests } from './find-tests';
import { requires } from './project-files';
import type { Package, PythonProject } from './python-project';
import { type Build, buildsOf, MANYLINUX_IMAGE } from './toolchain';
import { block, entry, flatten, jobName, type Lines, pythonLines, script, variables, word } from './yaml-lines';

export function pipelineFile(project: PythonProject, mayUseImage = true): string {
  const packages = buildsOf(project, mayUseImage);
  const isWorkspace = packages.length > 1;
  const lines = [
    entry('name', jobName(project.name)),
    '',
    block('sources', sourceLines(project)),
    '',
    block(
      'wheels',
      packages.map((own) => {
        const job = isWorkspace ? jobName(own.name) : 'wheel';
        return block(job, wheelLines(job, own, packages));
      }),
    ),
    '',
    block('tests', testJobs(project, packages)),
    '',
    'channels:',
    '  # A published file is never replaced, so the stamp gives each nightly wheel a version of its own.',
    '  nightly: { stamp: dev }',
  ];
  return `${flatten(lines).join('\n')}\n`;
}

function sourceLines({ top, place, needsGit }: PythonProject): Lines {
  if (needsGit) {
    return [
      '# The build asks git for its version, so the source is the last commit of this repository, with its tags.',
      '# A stack that reads this file from the repository builds the same commit. Any other stack needs the address:',
      '# code: { url: https://..., ref: main }',
      `code: { url: ${top} }`,
    ];
  }
  const folder = top === '.' ? 'This folder' : 'The folder that holds all that the build reads';
  return [
    `# ${folder}, without the files that git ignores.`,
    '# To build from a repository instead, write: code: { url: https://..., ref: main }',
    block('code', [
      entry('path', top),
      '# These are no part of the project, so jobs do not get them.',
      entry(
        'paths',
        [DEFAULT_FILE, APP_FOLDER].map((name) => `!${posix.join(place, name)}`),
      ),
    ]),
  ];
}

function wheelLines(job: string, own: Build, packages: readonly Package[]): Lines {
  // Two jobs cannot need each other, though two packages can.
  const needs = packages.filter((other) => own.siblings.includes(other.name) && !other.siblings.includes(own.name));
  const { name, module, native, cibuildwheel, toolchain } = own;
  const leftOut = cibuildwheel?.leftOut(toolchain.pythons).join(', ');
  return [
    'source: code',
    entry('subdirectory', own.subdirectory),
    entry(
      'needs',
      needs.map((other) => jobName(other.name)),
      'this package depends on these, and must require the versions that this run gives them',
    ),
    entry('module', module),
    normalizeProject(name) !== normalizeProject(module ?? job) && entry('project', name),
    native ? compileLines(own) : pythonLines(toolchain.pythons),
    native?.cuda && cudaLines(own),
    native && repairLines(own),
    !!leftOut && `# Not carried over from [tool.cibuildwheel]: ${leftOut}.`,
  ];
}

function compileLines({ native, cibuildwheel, buildRequirements, toolchain }: Build): Lines {
  const { image, pythons, torch } = toolchain;
  const cuda = native?.cuda;
  const isolation = !native?.linksTorch && cibuildwheel?.isolation !== false;
  const tools = buildRequirements.length > 0 ? buildRequirements : ['setuptools', 'wheel', 'packaging'];
  const withTorch = native?.linksTorch ? [...torch, ...(requires(tools, 'ninja') ? [] : ['ninja'])] : [];
  const install = [...withTorch, ...tools.filter((tool) => withTorch.length === 0 || !requires([tool], 'torch'))];
  const settings = [...(cibuildwheel?.configSettings ?? []), ...(cuda?.configSettings ?? [])];
  const flags = [...(isolation ? [] : ['--no-build-isolation']), ...settings.flatMap((each) => ['-C', word(each)])];
  const env = { ...cuda?.env, ...cibuildwheel?.build.env };
  if (cuda?.env.CMAKE_ARGS && cibuildwheel?.build.env.CMAKE_ARGS) env.CMAKE_ARGS += ` ${cuda.env.CMAKE_ARGS}`;
  return [
    cuda && entry('compute', 'cpu-large', 'compiling needs cores and memory, but no GPU'),
    entry('image', image, cuda && toolchain.setup.length === 0 ? 'manylinux with the CUDA toolkit' : undefined),
    !image && [
      '# A wheel loads only on systems as new as the one that built it. To serve older ones too, build in manylinux:',
      `# image: ${MANYLINUX_IMAGE}`,
      pythons.length === 0 && '# python: "3.12"',
    ],
    pythonLines(pythons),
    variables(env),
    script('setup', [
      ...toolchain.setup,
      ...((image ? cibuildwheel?.build.setup : cibuildwheel?.setupOnMachine.kept) ?? []),
    ]),
    !isolation && entry('install', install),
    settings.length > 0
      ? entry('command', `pip wheel --no-deps --verbose ${flags.join(' ')} -w "$OUTPUT_DIR" .`)
      : !isolation && 'isolation: false # builds against the packages of "install"',
  ];
}

function cudaLines({ native }: Package): Lines {
  const { archs = [], archsFixedBy, env = {} } = native?.cuda ?? {};
  const comment = archsFixedBy
    ? `${archsFixedBy} chooses the GPUs itself; the wheel must hold code for at least these`
    : 'the GPUs to compile for; the wheel must then hold code for each';
  const [repeatedIn] = Object.entries(env).find(([, value]) => /=(?:compute_)?\d\d/.test(value)) ?? [];
  return [
    !!repeatedIn && `# This build takes its list of GPUs from ${repeatedIn}, so change both lists together.`,
    `cudaArchs: [${archs.map((arch) => `"${arch}"`).join(', ')}] # ${comment}`,
  ];
}

function repairLines({ cibuildwheel }: Package): Lines {
  const { repair } = cibuildwheel ?? { repair: { exclude: [], platform: undefined } };
  if (!repair) return [];
  return [
    'repair: true # copies into the wheel any library that its users would lack',
    entry('repairExclude', repair.exclude),
    entry('repairPlatform', repair.platform),
  ];
}

/** Projects that are of no use without a GPU. */
const GPU_ONLY = ['cupy', 'triton', 'pycuda', 'cuda-python', 'cuda-bindings', 'cuda-core', 'numba-cuda', 'tensorrt'];

function testJobs({ sharedTests, place }: PythonProject, packages: readonly Build[]): Lines {
  const [only] = packages;
  if (only && packages.length === 1 && !sharedTests) {
    return block(usesGpu(packages, only.tests) ? 'gpu' : 'cpu', testLines(packages, only.tests, only.subdirectory));
  }
  const closureOf = (own: Build): Build[] => [own, ...packages.filter(({ name }) => own.siblings.includes(name))];
  const needs = (tested: readonly Package[]): Lines =>
    packages.length > 1
      ? entry(
          'needs',
          tested.map(({ name }) => jobName(name)),
        )
      : [];
  return [
    sharedTests && block('all-tests', testLines(packages, sharedTests, place === '.' ? undefined : place)),
    packages
      .filter(({ tests }) => tests || !sharedTests)
      .map((own) =>
        block(`${jobName(own.name)}-tests`, [
          needs(closureOf(own)),
          testLines(closureOf(own), own.tests, own.subdirectory),
        ]),
      ),
  ];
}

/** A job that has a GPU fails if it leaves it idle, so only tests that look set to use one get one. */
function usesGpu(tested: readonly Package[], tests: Tests | undefined): boolean {
  const isForGpu = ({ native, requirements }: Package): boolean =>
    native?.cuda !== undefined || GPU_ONLY.some((name) => requires(requirements, name));
  return tests !== undefined && (tests.askForGpu || tested.some(isForGpu));
}

/** The first of `tested` is the package whose tests these are. */
function testLines(tested: readonly Build[], tests: Tests | undefined, subdirectory: string | undefined): Lines {
  const toolchains = tested.map(({ toolchain }) => toolchain);
  const onGpu = usesGpu(tested, tests);
  const jax = onGpu && toolchains.find((each) => each.jax)?.jax;
  // The job installs the run's own wheels of these, and not the ones on PyPI.
  const isTested = (each: string): boolean => !each.includes('[') && tested.some(({ name }) => requires([each], name));
  const requirements = tests?.requirements.filter((each) => !isTested(each));
  const reportsTests = /\b(?:pytest|unittest)\b/.test(tests?.command.join() ?? '');
  return [
    'source: code',
    entry('subdirectory', subdirectory),
    !onGpu && entry('compute', 'cpu-medium', 'remove this line once the tests use a GPU'),
    pythonLines(toolchains.find((each) => each.pythons.length > 0)?.pythons ?? []),
    entry('framework', tested.find((own) => own.framework)?.framework, 'the job fails if its version changes'),
    variables(tests?.env),
    script('setup', tests?.setup ?? []),
    entry('extras', tests?.extras),
    entry('install', flatten([jax, requirements])),
    !tests &&
      '# No tests were found, so this only loads the wheel. For pytest, add "install: [pytest]" and drop "results".',
    !reportsTests && 'results: exit-code',
    script('command', tests?.command ?? tested.slice(0, 1).flatMap(loadWheel)),
  ];
}

/** The least that can stand in for tests. Only the built wheel can tell which compiled files it has. */
function loadWheel({ name, module, native }: Package): string[] {
  if (!native) return [module ? `python -c "import ${module}"` : 'python -m pip check'];
  return flatten([
    "python - <<'END'",
    `import ${flatten([!module && 'ctypes', 'importlib.metadata', native.linksTorch && 'torch', module]).join(', ')}`,
    `for file in importlib.metadata.files("${name}"):`,
    '    stem = file.name.split(".")[0]',
    '    if file.suffix == ".so" and f"PyInit_{stem}".encode() in file.read_binary():',
    '        importlib.import_module(".".join([*file.parent.parts, stem]))',
    !module && ['    elif ".so" in file.suffixes:', '        ctypes.CDLL(str(file.locate()))'],
    'END',
  ]);
}

/**
 * The hyphen matters: setuptools would take a valid Python name for a second package of a flat layout, and refuse to
 * build.
 */
export const APP_FOLDER = 'cdk-app';

export function stackName(pipeline: string): string {
  const words = pipeline.split(/[^A-Za-z0-9]+/).map((word) => word.replace(/^./, (initial) => initial.toUpperCase()));
  return `${words.join('')}Wheels`;
}

/** The arguments of `PipelineDefinition.fromRepository`. */
export interface Remote {
  readonly url: string;
  readonly file: string;
  readonly options: object;
}

/** The narrowest limits that let a pipeline run. Undefined if there is no remote, or if a commit cannot hold it all. */
export function remoteOf(checkout: Checkout, pipeline: Pipeline): Remote | undefined {
  const { remoteUrl: url, prefix } = checkout;
  if (url === undefined || checkout.ignores(DEFAULT_FILE)) return undefined;
  const file = prefix + DEFAULT_FILE;
  const { jobs } = pipeline;
  const written = JSON.parse(pipeline.text);
  const own: { branch?: string; secret?: string; connection?: string } = {};
  const sources: Record<string, object> = {};
  for (const [name, source] of pipeline.sources) {
    const { paths: _, ...address } = written.sources[name];
    const { ref: branch = own.branch, secret = own.secret, connection = own.connection } = address;
    const followsBranch = branch === own.branch || (own.branch === undefined && checkout.hasRemoteBranch(branch));
    if (isOwnSource(source, url, file) && followsBranch) Object.assign(own, { branch, secret, connection });
    else if (source.kind === 'path' || (source.kind === 'git' && isFolder(source.url))) return undefined;
    else sources[name] = address;
  }
  const options = {
    name: pipeline.name,
    file: prefix && file,
    ...own,
    computes: [...new Set(jobs.map(({ compute }) => compute))],
    spot: jobs.some(({ spot }) => spot),
    instanceTypes: written.instanceTypes,
    sources,
    secrets: [...new Set(jobs.flatMap(({ secrets }) => Object.values(secrets)))],
    awsCredentials: jobs.some(({ awsCredentials }) => awsCredentials),
    registries: written.registries,
    images: possibleImages(pipeline).some(isInEcr) && possibleImages(pipeline),
  };
  const given = Object.entries(options).filter(([, value]) => value === true || Object.keys(value || {}).length > 0);
  return { url, file, options: Object.fromEntries(given) };
}

/** The pipeline is allowed to pull from Amazon ECR only what the stack names. */
const isInEcr = (image: string): boolean => /^\d{12}\.dkr[.-]ecr/.test(image);

/**
 * The files of a CDK app. Its dependencies leave out cdk-gpu-wheels, since on a registry that name would be someone
 * else's.
 */
export function cdkApp(stack: string, remote?: Remote): Record<string, string> {
  const json = (value: object): string => `${JSON.stringify(value, null, 2)}\n`;
  const { 'cli-telemetry': _, ...featureFlags } = context;
  const dependencies = { 'aws-cdk': devDependencies['aws-cdk'], ...peerDependencies };
  const literal = (value: unknown): string => inspect(value, { compact: false, depth: null, maxArrayLength: null });
  const definition = remote
    ? `// Each run reads the pipeline file from the commit that it builds, and the file can ask for no more than this.
  definition: PipelineDefinition.fromRepository(${literal(remote.url)}, ${literal(remote.options).replaceAll('\n', '\n  ')}),`
    : `definition: PipelineDefinition.fromFile(join(__dirname, '..', '${DEFAULT_FILE}')),`;
  return {
    'package.json': json({ private: true, dependencies }),
    'cdk.json': json({ app: 'node app.js', context: featureFlags }),
    '.gitignore': 'node_modules\ncdk.out\n',
    'app.js': `${remote ? '' : "const { join } = require('node:path');\n"}const { App, Stack } = require('aws-cdk-lib');
const { PipelineDefinition, WheelPipeline } = require('cdk-gpu-wheels');

const stack = new Stack(new App(), '${stack}');

new WheelPipeline(stack, 'Pipeline', {
  ${definition}
});
`,
  };
}
