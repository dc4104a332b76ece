import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { readBlob } from '../../../lib/store/blobs';
import type { WheelInfo } from '../../../lib/wheels/wheel-info';
import { pythonTool, tempFolder } from '../../support/paths';
import { mustRun } from '../../support/programs';
import { makeWheel, type WheelOptions } from '../../support/wheels';
import { type JobOptions, runJob, work } from '../jobs';

export const DEV_STAMP = { mode: 'dev', time: 1_700_000_000 } as const;
export const STAMPED = 'dev20231114221320';

/** A wheel job whose build gives these wheels. */
export const building = (wheels: string[], job: JobOptions = {}) =>
  runJob({ command: `cp ${wheels.join(' ')} "$OUTPUT_DIR"`, ...job, task: { kind: 'wheel', ...job.task } });

export const filenames = ({ outputs }: { outputs: { wheels: WheelInfo[] } }) =>
  outputs.wheels.map(({ filename }) => filename);

export const metadataOf = async (wheel: WheelInfo) => String(await readBlob(work, wheel.metadata));

/** The stored wheel, as a file. */
export async function download(wheel: WheelInfo, folder = tempFolder()) {
  writeFileSync(join(folder, wheel.filename), await readBlob(work, wheel));
  return join(folder, wheel.filename);
}

type Result = Awaited<ReturnType<typeof building>>;

/** The codes of a job's warnings, after those of the findings that failed it, or else the code of its failure. */
export function codesOf({ failure, warnings = [] }: Result) {
  const refused = Array.from(failure?.message.matchAll(/is refused \(([\w-]+)\)/g) ?? [], ([, code]) => code);
  return [...(failure && refused.length === 0 ? [failure.code] : refused), ...warnings.map(({ code }) => code)];
}

export const pure = (files: WheelOptions['files'], options: Partial<WheelOptions> = {}) =>
  makeWheel({ name: 'demo', version: '1', files: { 'demo/__init__.py': '', ...files }, ...options });

export const MACHINE = process.arch === 'arm64' ? 'aarch64' : 'x86_64';
export const MODULE = `#include <Python.h>
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_ext"};
PyMODINIT_FUNC PyInit__ext(void) { return PyModuleDef_Init(&module); }
`;

/** Where `compile` leaves what it makes, and looks for libraries. */
export const scratch = tempFolder();
let include: string | undefined;

export async function compile(code: string, name: string, ...flags: string[]) {
  include ??= await mustRun(pythonTool('python'), ['-c', 'import sysconfig; print(sysconfig.get_path("include"))']);
  const common = ['-fPIC', `-I${include.trim()}`, '-L.', '-Wl,--no-as-needed'];
  await mustRun('gcc', [...common, '-x', 'c', '-', '-o', name, ...flags], { cwd: scratch, input: code });
  return readFileSync(join(scratch, name));
}

export const library = (name: string, ...flags: string[]) =>
  compile('', name, '-shared', `-Wl,-soname,${name}`, ...flags);

/** A wheel whose package imports its one extension module, which is linked with `flags`. */
export async function extension(
  flags: string[],
  { code = '', files, ...options }: Partial<WheelOptions> & { code?: string } = {},
) {
  const own = {
    'demo/__init__.py': 'from . import _ext',
    'demo/_ext.abi3.so': await compile(MODULE + code, 'ext.so', '-shared', ...flags),
  };
  return pure({ ...own, ...files }, { tag: `cp38-abi3-linux_${MACHINE}`, ...options });
}
