import { posix } from 'node:path';
import { normalizeProject } from '../../wheels';
import { DEFAULT_FILE } from '../options';
import { APP_FOLDER } from './cdk-app';
import { requires } from './project-files';
import type { Package, PythonProject } from './python-project';
import { testJobs } from './test-jobs';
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
