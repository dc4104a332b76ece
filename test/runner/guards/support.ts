import { readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { remembered } from '../../../lib/base/collections';
import { toolEnvironment } from '../../support/installers';
import { pythonTool, sitePackages, tempFolder } from '../../support/paths';
import { mustRun } from '../../support/programs';
import type { WheelOptions } from '../../support/wheels';
import { type JobOptions, lentPytest, neededWheel, runJob } from '../jobs';

export type Wheel = Partial<WheelOptions> & { module?: string };

export const failure = (code: string, pattern: RegExp) => ({ code, message: expect.stringMatching(pattern) });

/** The `bin` folder of the tools that people run their tests with. */
export const testTools = () =>
  toolEnvironment(
    'tox==4.71.1',
    'nox==2026.10.20',
    'pytest==9.2.0',
    'pytest-xdist==3.9.0',
    'pytest-cov==7.1.0',
    'pytest-rerunfailures==16.7',
    'unittest-xml-reporting==4.0.0',
  );

/** A folder for PYTHONPATH with those packages of `testTools` whose names match. */
export async function lentTools(names: RegExp) {
  const site = sitePackages(join(await testTools(), '..'));
  const folder = tempFolder();
  for (const name of readdirSync(site)) if (names.test(name)) symlinkSync(join(site, name), join(folder, name));
  return folder;
}

export const PYTEST = lentPytest();

/** Runs a test job that has pytest and needs these wheels, which are `demo` 1.0 unless they say otherwise. */
export async function testJob(wheels: Wheel[], job: JobOptions) {
  const needed = await Promise.all(wheels.map((wheel) => neededWheel({ name: 'demo', version: '1.0', ...wheel })));
  const env = { PYTHONPATH: PYTEST, PYTEST_DISABLE_PLUGIN_AUTOLOAD: '1', ...job.env };
  return runJob({ command: 'python -m pytest', ...job, env, task: { kind: 'test', wheels: needed, ...job.task } });
}

/** A test that passes by its exit status. */
export const script = (command: string, files: Record<string, string> = {}) => ({
  command,
  files,
  results: 'exit-code' as const,
});

/** Asserts that a job passed with no warning, and shows its log if not. */
export function expectClean(result: Awaited<ReturnType<typeof runJob>>) {
  expect((result.failure ?? result.warnings) && result.text).toBeUndefined();
}

/** The C source of the extension module `name`, whose `answer()` gives the value of the C expression `answer`. */
export const extensionSource = (name: string, answer = '42') => `#include <Python.h>
extern long nobody_defines_this(void);
static PyObject *answer(PyObject *self, PyObject *args) { return PyLong_FromLong(${answer}); }
static PyMethodDef methods[] = {{"answer", answer, METH_NOARGS}, {0}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "${name}", 0, -1, methods};
PyMODINIT_FUNC PyInit_${name}(void) { return PyModule_Create(&module); }
`;

const compiled = new Map<string, ReturnType<typeof compile>>();

export const compileExtension = (name: string, answer?: string) =>
  remembered(compiled, `${name} ${answer}`, () => compile(name, answer));

async function compile(name: string, answer?: string) {
  const folder = tempFolder({ 'module.c': extensionSource(name, answer) });
  const include = await mustRun(pythonTool('python'), ['-c', 'import sysconfig; print(sysconfig.get_path("include"))']);
  await mustRun('cc', ['-shared', '-fPIC', `-I${include.trim()}`, 'module.c', '-o', 'module.so'], { cwd: folder });
  return readFileSync(join(folder, 'module.so'));
}
