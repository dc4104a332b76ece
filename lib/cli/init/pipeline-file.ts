import { posix } from 'node:path';
import { normalizeProject } from '../../wheels';
import { DEFAULT_FILE } from '../options';
import { APP_FOLDER } from './cdk-app';
import type { Tests } from './find-tests';
import { requires } from './project-files';
import type { Package, PythonProject } from './python-project';
import { chooseToolchain, MANYLINUX_IMAGE, type Toolchain } from './toolchain';
import { block, entry, flatten, type Lines, script, variables, word } from './yaml-lines';

/** A package, with what is to build it. */
type Build = Package & { readonly toolchain: Toolchain };

export function pipelineFile(project: PythonProject, mayUseImage = true): string {
  const packages = project.packages.map((own) => ({ ...own, toolchain: chooseToolchain(own, mayUseImage) }));
  const isWorkspace = packages.length > 1;
  const lines = [
    entry('name', jobName(project.name)),
    '',
    block('sources', sourceLines(project)),
    '',
    block(
      'wheels',
      packages.map((own) => block(isWorkspace ? jobName(own.name) : 'wheel', wheelLines(own, packages))),
    ),
    '',
    block('tests', testJobs(project, packages)),
    '',
    'channels:',
    '  # A published file is never replaced, so the stamp gives each nightly wheel a version of its own.',
    '  nightly: { stamp: dev }',
    '',
    'publish: { channel: nightly }',
  ];
  return `${flatten(lines).join('\n')}\n`;
}

function jobName(project: string): string {
  const plain = normalizeProject(project.replace(/[^\w.-]+/g, '-')).replace(/^[^a-z]+|-+$/g, '');
  return plain.slice(0, 40) || 'wheels';
}

function sourceLines({ top, place, needsGit }: PythonProject): Lines {
  if (needsGit) {
    return [
      '# The build asks git for its version, so the source is the last commit of this repository, with its tags.',
      "# To run on AWS, give the repository's address instead: code: { url: https://..., ref: main }",
      `code: { url: ${top} }`,
    ];
  }
  const folder = top === '.' ? 'This folder' : 'The folder that holds all that the build reads';
  return [
    `# ${folder}, without the files that git ignores.`,
    '# To build from a repository instead, write: code: { url: https://..., ref: main }',
    block('code', [
      entry('path', top),
      '# These are left out of the source, so that editing them does not make every job run again.',
      entry(
        'paths',
        [DEFAULT_FILE, APP_FOLDER].map((name) => `!${posix.join(place, name)}`),
      ),
    ]),
  ];
}

function wheelLines(own: Build, packages: readonly Package[]): Lines {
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
    normalizeProject(name) !== normalizeProject(module ?? name) && entry('project', name),
    native && compileLines(own),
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
  const withTorch = torch && native?.linksTorch ? [torch, ...(requires(tools, 'ninja') ? [] : ['ninja'])] : [];
  const install = [...withTorch, ...tools.filter((tool) => withTorch.length === 0 || !requires([tool], 'torch'))];
  const settings = [...(cibuildwheel?.configSettings ?? []), ...(cuda?.configSettings ?? [])];
  const flags = [...(isolation ? [] : ['--no-build-isolation']), ...settings.flatMap((each) => ['-C', word(each)])];
  const env = { ...cuda?.env, ...cibuildwheel?.build.env };
  if (cuda?.env.CMAKE_ARGS && cibuildwheel?.build.env.CMAKE_ARGS) env.CMAKE_ARGS += ` ${cuda.env.CMAKE_ARGS}`;
  return [
    cuda && entry('compute', 'cpu-large', 'compiling needs cores and memory, but no GPU'),
    entry('image', image, cuda && 'manylinux with the CUDA toolkit'),
    !image && [
      '# A wheel loads only on systems as new as the one that built it. To serve older ones too, build in manylinux:',
      `# image: ${MANYLINUX_IMAGE}`,
      '# python: "3.12"',
    ],
    pythonLines(pythons),
    variables(env),
    script('setup', [...toolchain.setup, ...(cibuildwheel?.build.setup ?? [])]),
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

function repairLines({ native, cibuildwheel, requirements }: Package): Lines {
  const repair = cibuildwheel ? cibuildwheel.repair : { exclude: [], platform: undefined };
  const pinsTorch = requirements.some((requirement) => /^torch\s*[=~]=/i.test(requirement));
  return [
    repair && [
      'repair: true # bundles the libraries that users lack, and gives the wheel a manylinux tag',
      entry('repairExclude', repair.exclude),
      entry('repairPlatform', repair.platform),
    ],
    'checkInstall: true # imports the wheel with only its declared dependencies, before any test',
    native?.linksTorch &&
      !pinsTorch && [
        '# The wheel loads only with the torch that built it. Remove this line once the project requires that release.',
        'allow: [torch-unpinned]',
      ],
  ];
}

function pythonLines(pythons: readonly string[]): Lines {
  if (pythons.length < 2) return entry('python', pythons[0]);
  return [block('matrix', entry('python', pythons)), 'python: ${{ matrix.python }}'];
}

function testJobs({ sharedTests, place }: PythonProject, packages: readonly Build[]): Lines {
  const [only] = packages;
  if (only && packages.length === 1 && !sharedTests)
    return block('gpu', testLines(packages, only.tests, only.subdirectory));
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

/** The first of `tested` is the package whose tests these are. */
function testLines(tested: readonly Build[], tests: Tests | undefined, subdirectory: string | undefined): Lines {
  const toolchains = tested.map(({ toolchain }) => toolchain);
  const pythons = toolchains.find((each) => each.pythons.length > 0)?.pythons ?? [];
  const framework = tested.find((own) => own.framework)?.framework;
  const module = tested[0]?.module;
  const hasCuda = tested.some(({ native }) => native?.cuda);
  const forGpu = [toolchains.find(({ torch }) => torch)?.torch, toolchains.find(({ jax }) => jax)?.jax];
  // The job installs the run's own wheels of these, and not the ones on PyPI.
  const isTested = (each: string): boolean => !each.includes('[') && tested.some(({ name }) => requires([each], name));
  const requirements = tests?.requirements.filter((each) => !isTested(each));
  const usesPytest = /\bpytest\b/.test(tests?.command.join() ?? '');
  return [
    'source: code',
    entry('subdirectory', subdirectory),
    !hasCuda &&
      pythons.length === 0 && [
        "# With no image, the job gets a fresh virtual environment. To test in a framework's own containers:",
        '# matrix: { tag: ["24.10", "25.01"] }',
        '# image: nvcr.io/nvidia/pytorch:${{ matrix.tag }}-py3',
      ],
    pythonLines(pythons),
    entry('framework', framework, 'the job fails if installing the wheel replaces it, or if it cannot use the GPU'),
    variables(tests?.env),
    script('setup', tests?.setup ?? []),
    entry('extras', tests?.extras),
    entry('install', [...flatten(forGpu), ...(requirements ?? [])]),
    !tests &&
      '# No tests were found, so this only checks that the wheel installs. For pytest, add "install: [pytest]" and drop "results".',
    !usesPytest && 'results: exit-code',
    script('command', tests?.command ?? [module ? `python -c "import ${module}"` : 'python -m pip check']),
    hasCuda &&
      usesPytest &&
      entry('maxSkipped', '25%', 'on a GPU, the job fails if more tests skip; lower this to what you expect'),
  ];
}
