import { stringify } from 'yaml';
import { normalizeProject } from '../../wheels';
import type { PythonProject } from './python-project';

/** A value on one line, quoted wherever YAML would read it as something else. */
const yaml = (value: string | readonly string[]): string =>
  stringify(value, { collectionStyle: 'flow', flowCollectionPadding: false, lineWidth: 0 }).trimEnd();

export function pipelineName({ name }: PythonProject): string {
  const plain = normalizeProject(name.replace(/[^\w.-]+/g, '-')).replace(/^[^a-z]+|-+$/g, '');
  return plain.slice(0, 40) || 'wheels';
}

export function pipelineFile(project: PythonProject): string {
  const { name, module, framework, buildsWithFramework } = project;
  const lines = [
    `name: ${yaml(pipelineName(project))}`,
    '',
    'sources:',
    '  # This folder, less what git ignores. A stack can follow a repository instead: { url: https://..., ref: main }',
    '  code: { path: . }',
    '',
    'wheels:',
    '  wheel:',
    '    source: code',
    `    module: ${yaml(module)}`,
    normalizeProject(name) !== normalizeProject(module) && `    project: ${yaml(name)}`,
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
    ...testLines(project),
    '',
    'channels:',
    '  # Gives each nightly build a version of its own, since a published file name never gets other bytes.',
    '  nightly: { stamp: dev }',
    '',
    'publish: { channel: nightly }',
  ];
  return `${lines.filter((line) => typeof line === 'string').join('\n')}\n`;
}

function testLines({ module, testPaths, testExtra, testRequirements }: PythonProject): string[] {
  if (!testPaths) {
    return [
      '    # No tests were found, so this only imports the wheel. For pytest, add "install: [pytest]" and drop "results".',
      '    results: exit-code',
      `    command: ${yaml(`python -c "import ${module}"`)}`,
    ];
  }
  return [
    ...(testExtra ? [`    extras: ${yaml([testExtra])}`] : []),
    `    install: ${yaml(testRequirements)}`,
    `    command: ${['python -m pytest', ...testPaths].join(' ')}`,
  ];
}
