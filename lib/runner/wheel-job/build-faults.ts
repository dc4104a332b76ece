// The faults of a wheel that its bytes do not show, and that are known from how it was built.

import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Compiled } from '../../records/result';
import { LEFT_OUT } from '../../wheels/checks/kernels';
import { error } from '../../wheels/finding-codes';
import { parseWheelFilename } from '../../wheels/names';
import type { Finding } from '../../wheels/wheel-info';
import { type JobContext, untouchedSource } from '../job/job';
import type { FinishedWheel } from './compiled';

/** What setuptools, versioneer and their kin write when they cannot tell the version. */
const FALLBACK_VERSION = /^0(?:\.0)*(?:\.dev0)?(?:\+(?:unknown|untagged).*)?$/;
/** What setuptools-scm and its kin write when they find no tag. */
const UNTAGGED_VERSION = /^0\.[01](?:\.\d)?\.(?:dev|post)\d+/;
/** The tools that work a version out from git. Some of them ask for 0.0.0 as a placeholder. */
const ASKS_GIT =
  /setuptools[-_]scm|scm_version|hatch-vcs|version(?:eer|ingit)|dunamai|(?:dynamic|git)[-_]versioning|["']scm["']/;
const STATES_ZERO = /(?<![\w-])version\s*[=:]\s*["']?0(?:\.0)*(?:\.dev0)?["']?\s*(?:[,)#]|$)/m;
/** In a setup.py, such a statement is the fallback of code that works the version out. */
const FALLBACK_STATEMENT = /^(?:[ \t]+|.*:[ \t]*)version[ \t]*=[ \t]*["'][^"']*["'](?!\s*[,)])/gm;
const BUILD_FILES = ['pyproject.toml', 'setup.cfg', 'setup.py', 'Cargo.toml', 'meson.build'];

/** `all` are the job's own wheels. */
export async function faultsOfBuild(
  job: JobContext,
  compiled: Compiled,
  wheel: FinishedWheel,
  all: readonly FinishedWheel[],
): Promise<Finding[]> {
  const { cudaSource, nativeFlag } = compiled;
  const findings: Finding[] = [];
  const asBuilt = compiled.wheels.map(({ filename }) => parseWheelFilename(filename));
  const { version = '' } = asBuilt.find(({ project }) => project === wheel.project) ?? {};
  if (await isFallback(job, version)) {
    const message =
      `The build gave the version ${version}, as tools do when they cannot work it out. Give the project a version. ` +
      'If it comes from git, use a "url" source with no "paths", and a clone that is not shallow.';
    findings.push(error('no-version', message));
  }
  if (nativeFlag && wheel.inspected.audit.native.length > 0) {
    const message =
      `It was compiled with ${nativeFlag}, so it crashes on a processor that lacks an instruction of the build's ` +
      'machine. Remove that flag, or name a level such as x86-64-v2.';
    findings.push(error('native-cpu', message));
  }
  if (cudaSource && lacksKernels(job, all)) {
    const message =
      `${cudaSource} can compile CUDA, but the wheel has no GPU code. ${LEFT_OUT} ` +
      'Set "cudaArchs", and build where there is a toolkit. If it is meant for CPUs, set "label: cpu" or allow this.';
    findings.push(error('no-kernels', message));
  }
  return findings;
}

async function isFallback(job: JobContext, version: string): Promise<boolean> {
  if (!FALLBACK_VERSION.test(version) && !UNTAGGED_VERSION.test(version)) return false;
  const source = await untouchedSource(job);
  if (source === undefined) return FALLBACK_VERSION.test(version);
  const read = async (name: string): Promise<string> => {
    const text = await readFile(join(source, job.task.settings.subdirectory ?? '.', name), 'utf8').catch(() => '');
    return name === 'setup.py' ? text.replace(FALLBACK_STATEMENT, '') : text;
  };
  const text = (await Promise.all(BUILD_FILES.map(read))).join('\n');
  if (FALLBACK_VERSION.test(version)) return ASKS_GIT.test(text) || !STATES_ZERO.test(text);
  // A project may call itself 0.1.0.dev1, and a young one has no tags at all. But a shallow clone has lost them.
  return ASKS_GIT.test(text) && existsSync(join(source, '.git', 'shallow'));
}

/** Whether the wheels lack CUDA code by mistake. False for a variant such as `cpu`, or if the audit has reported it. */
function lacksKernels({ task }: JobContext, wheels: readonly FinishedWheel[]): boolean {
  const variant = [task.index, task.settings.label, ...Object.values(task.matrix)].join(' ');
  if (/cpu|rocm|hip|xpu/i.test(variant)) return false;
  return wheels.every(({ inspected: { audit, paths } }) => {
    // A wheel that holds kernel sources compiles them on the user's machine.
    const hasGpuCode =
      audit.native.some(({ cuda, hasRocm }) => cuda || hasRocm) ||
      paths.some((path) => /\.(cu|cubin|fatbin|ptx)$/.test(path));
    return !hasGpuCode && !audit.isIncomplete && !audit.findings.some(({ code }) => code === 'no-kernels');
  });
}
