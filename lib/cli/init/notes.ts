// What the user must be told of the pipeline that `init` wrote, since a green run would not show it.
import { stripVTControlCharacters } from 'node:util';
import type { Tests } from './find-tests';
import type { PythonProject } from './python-project';
import { type Build, buildsOf } from './toolchain';
import { flatten, type Lines } from './yaml-lines';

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

function buildNotes({ cibuildwheel, toolchain }: Build): Lines {
  return [
    !toolchain.image && withheldNote('wheel', cibuildwheel?.setupOnMachine.withheld),
    toolchain.needsOwnToolkit &&
      `The project asks for ${toolchain.torch.join(' and ')}, which needs the toolkit of an older CUDA than PyPI ` +
        "has a compiler for. Put that toolkit's nvcc on PATH, or run init without --no-image.",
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
