import { posix } from 'node:path';
import { stringify } from 'yaml';
import { shellWord } from '../../base/shell-word';
import { normalizeProject } from '../../wheels';
import { DEFAULT_FILE } from '../options';
import { APP_FOLDER } from './cdk-app';
import type { PythonProject } from './python-project';

/** A value on one line, quoted wherever YAML would read it as something else. */
const yaml = (value: string | readonly string[]): string =>
  stringify(value, { collectionStyle: 'flow', flowCollectionPadding: false, lineWidth: 0 }).trimEnd();

const word = (text: string): string => (/^[\w./-]+$/.test(text) ? text : shellWord(text));

function pipelineName({ name }: PythonProject): string {
  const plain = normalizeProject(name.replace(/[^\w.-]+/g, '-')).replace(/^[^a-z]+|-+$/g, '');
  return plain.slice(0, 40) || 'wheels';
}

export function pipelineFile(project: PythonProject): string {
  const { name, module, framework, buildsWithFramework, placeInRepository = '.' } = project;
  const enter = placeInRepository === '.' ? '' : `cd ${word(placeInRepository)}; `;
  const lines = [
    `name: ${yaml(pipelineName(project))}`,
    '',
    'sources:',
    ...sourceLines(project),
    '',
    'wheels:',
    '  wheel:',
    '    source: code',
    `    module: ${yaml(module)}`,
    normalizeProject(name) !== normalizeProject(module) && `    project: ${yaml(name)}`,
    enter !== '' && `    command: ${yaml(`${enter}pip wheel --no-deps -w "$OUTPUT_DIR" .`)}`,
    ...(buildsWithFramework
      ? [
          `    # The build imports ${framework}. To compile CUDA, do so against the one in the image that you test in:`,
          '    # image: nvcr.io/nvidia/pytorch:25.01-py3',
          '    # isolation: false',
        ]
      : []),
    '',
    'tests:',
    '  gpu:',
    '    source: code',
    "    # With no image, the job gets a fresh virtual environment. To test in a framework's own containers:",
    '    # matrix: { tag: ["24.10", "25.01"] }',
    '    # image: nvcr.io/nvidia/pytorch:${{ matrix.tag }}-py3',
    framework && `    framework: ${framework}`,
    ...testLines(project, enter),
    '',
    'channels:',
    '  # Gives each nightly build a version of its own, since a published file name never gets other bytes.',
    '  nightly: { stamp: dev }',
    '',
    'publish: { channel: nightly }',
  ];
  return `${lines.filter((line) => typeof line === 'string').join('\n')}\n`;
}

function sourceLines({ placeInRepository }: PythonProject): string[] {
  if (placeInRepository === undefined) {
    return [
      '  # This folder, less what git ignores. A stack can follow a repository instead: { url: https://..., ref: main }',
      '  code:',
      '    path: .',
      '    # So that an edit of these reruns only the jobs that it changes.',
      `    paths: ${yaml([`!${DEFAULT_FILE}`, `!${APP_FOLDER}`])}`,
    ];
  }
  return [
    '  # The last commit, with its tags: the build asks git for the version, and a "path" source has no .git.',
    "  # A stack needs the repository's address instead: { url: https://..., ref: main }",
    `  code: { url: ${posix.relative(`/${placeInRepository}`, '/') || '.'} }`,
  ];
}

function testLines({ module, tests }: PythonProject, enter: string): (string | undefined)[] {
  if (!tests) {
    return [
      '    # No tests were found, so this only imports the wheel. For pytest, add "install: [pytest]" and drop "results".',
      '    results: exit-code',
      `    command: ${yaml(`python -c "import ${module}"`)}`,
    ];
  }
  const { paths, requirements, extra, requirementsFile } = tests;
  return [
    requirementsFile && `    setup: ${yaml(`${enter}pip install -r ${requirementsFile}`)}`,
    extra && `    extras: ${yaml([extra])}`,
    `    install: ${yaml(requirements)}`,
    `    command: ${yaml([`${enter}python -m pytest`, ...paths.map(word)].join(' '))}`,
  ];
}
