import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import type { Command } from 'commander';
import { version } from '../../../package.json';
import { InputError } from '../../base/errors';
import { parsePipeline, readPipelineFile } from '../../config/validate';
import { Checkout } from '../checkout';
import type { Tests } from '../init/find-tests';
import { APP_FOLDER, cdkApp, pipelineFile, type Remote, remoteOf, stackName } from '../init/pipeline-file';
import { type PythonProject, readPythonProject } from '../init/python-project';
import { type Build, buildsOf } from '../init/toolchain';
import { flatten, type Lines } from '../init/yaml-lines';
import { DEFAULT_FILE } from '../options';
import { print, printJson } from '../output';

interface InitFlags {
  readonly cdk?: boolean;
  readonly image: boolean;
  readonly module?: string;
  readonly json?: boolean;
}

export function registerInit(program: Command): void {
  program
    .command('init')
    .description(`write a first ${DEFAULT_FILE} for a Python project, without overwriting any file`)
    .argument('[folder]', "the folder that holds the project's pyproject.toml or setup.py", '.')
    .option('--cdk', `also write a CDK app that deploys it, in ${APP_FOLDER}/`)
    .option('--no-image', 'build without a container image; a CUDA project then gets its compiler from PyPI')
    .option('--module <name>', 'the name under which the project is imported (default: found from its files)')
    .option('--json', 'print one JSON document')
    .action(init);
}

function init(folder: string, { cdk, image, module, json }: InitFlags): void {
  const file = join(folder, DEFAULT_FILE);
  // If the pipeline file exists already, `--cdk` keeps it and writes only the CDK app.
  const project = cdk && existsSync(file) ? undefined : readPythonProject(resolve(folder), module);
  const text = project && pipelineFile(project, image);
  const pipeline =
    text === undefined ? readPipelineFile(file) : parsePipeline(text, `the ${DEFAULT_FILE} to be written`);
  const stack = cdk ? stackName(pipeline.name) : undefined;
  const remote = cdk ? remoteOf(new Checkout(folder), pipeline) : undefined;
  const app = Object.entries(stack ? cdkApp(stack, remote) : {});
  const files = new Map([
    ...(text === undefined ? [] : [[file, text] as const]),
    ...app.map(([name, content]) => [join(folder, APP_FOLDER, name), content] as const),
  ]);

  const taken = [...files.keys()].find(existsSync);
  if (taken) throw new InputError(`${taken} exists already, so nothing was written. Move it away to start afresh.`);
  for (const [path, content] of files) {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content, { flag: 'wx' });
  }

  const usesImage = /^ *image: /m.test(text ?? '');
  const notes = [...(project ? notesOn(project, image) : []), ...(remote ? [noteOn(remote)] : [])];
  const written = [...files.keys()].map((path) => `Wrote ${path}`);
  if (json) printJson({ files: [...files.keys()], stack, notes });
  else print([...written, ...notes.map((each) => `\nNote: ${each}`), nextSteps(folder, stack, usesImage)].join('\n'));
}

function noteOn({ url, file }: Remote): string {
  return (
    `Each run of the stack reads ${file} from the commit of ${url} that it builds, so commit and push that file. ` +
    `${APP_FOLDER}/app.js holds the limits that it must keep to. If the repository is private, give it a "secret" there.`
  );
}

function nextSteps(folder: string, stack: string | undefined, usesImage: boolean): string {
  const withoutImage = `

It builds in a container image, which needs Docker or Podman. To build on this machine itself, delete
${DEFAULT_FILE} and run "gpu-wheels init --no-image".`;
  const local = `
Try it${folder === '.' ? '' : `, in ${folder}`} (leave --cpu out if this machine has a GPU):
  gpu-wheels run ${DEFAULT_FILE} --cpu${usesImage ? withoutImage : ''}`;
  if (!stack) return `${local}\n\nFor AWS, "gpu-wheels init --cdk" adds a CDK app.`;
  return `${local}

cdk-gpu-wheels is not on a registry: "npm pack" in its checkout makes the package. Then deploy:
  cd ${APP_FOLDER}
  npm install /path/to/cdk-gpu-wheels-${version}.tgz
  npx cdk bootstrap
  npx gpu-wheels doctor ../${DEFAULT_FILE} --aws
  npx cdk deploy
  npx gpu-wheels start --stack ${stack} --wait`;
}

/** What the user must be told of the pipeline that `init` wrote, since a green run would not show it. */
export function notesOn(project: PythonProject, mayUseImage: boolean): string[] {
  const { sharedTests } = project;
  const notes = buildsOf(project, mayUseImage).map((own) => [
    buildNotes(own),
    testNotes(own.tests),
    !own.tests &&
      !sharedTests &&
      `No tests were found for ${own.name}. Its test job only loads the wheel, so a run that passes does not show ` +
        'that the code works. Give that job the command that tests it.',
  ]);
  return flatten([notes, testNotes(sharedTests)]).map(stripVTControlCharacters);
}

function buildNotes({ cibuildwheel, native, toolchain }: Build): Lines {
  return [
    !toolchain.image && withheldNote('wheel', cibuildwheel?.setupOnMachine.withheld),
    toolchain.needsOwnToolkit &&
      `The project asks for ${toolchain.torch.join(' and ')}, which needs the toolkit of an older CUDA than PyPI ` +
        "has a compiler for. Put that toolkit's nvcc on PATH, or run init without --no-image.",
    !!native?.cuda?.asksForGpu &&
      'setup.py asks torch.cuda.is_available(), and wheels are built on machines with no GPU. If the answer decides ' +
        'whether the kernels are compiled, add: or os.getenv("FORCE_CUDA") == "1". The wheel job sets that variable.',
  ];
}

function testNotes(tests: Tests | undefined): Lines {
  return [
    withheldNote('test', tests?.withheld),
    !!tests?.ignored.length &&
      `The tests in ${tests.ignored.join(', ')} do not look like the project's own suite, so they are left out. ` +
        'To run them, remove --ignore from the command of the test job.',
  ];
}

function withheldNote(kind: string, commands: readonly string[] = []): string | false {
  const lines = commands.flatMap((command) => command.split(/\r?\n/)).map((line) => `\n  ${line}`);
  return (
    commands.length > 0 &&
    `The ${kind} job runs on the machine itself, so these commands of [tool.cibuildwheel], which may change it, are ` +
      `left out. If the job needs what they provide, install that yourself, or give the job an image.${lines.join('')}`
  );
}
