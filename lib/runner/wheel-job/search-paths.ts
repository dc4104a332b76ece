// Where a repaired library must look for the libraries that other wheels install beside it.
import { posix } from 'node:path';
import type { NeededWheel } from '../job/needed-wheels';

/** The file name of each library in these wheels, to its folder in `site-packages`. */
export function librariesOf(wheels: readonly Pick<NeededWheel, 'files'>[]): Map<string, string> {
  const paths = wheels.flatMap(({ files }) => [...files.keys()]).filter((path) => /\.so(?:\.\d+)*$/.test(path));
  return new Map(paths.map((path) => [posix.basename(path), posix.dirname(path)]));
}

/** These kept a folder of their own when CUDA 13 moved the toolkit's parts into one. */
const BESIDE_THE_TOOLKIT = new Set(['cudnn', 'cusparselt', 'nccl', 'nvshmem']);

/** The folder in `site-packages` that holds the libraries of one of NVIDIA's projects; undefined for any other. */
export function nvidiaFolder(project: string): string | undefined {
  const [, part, major = '13'] = /^nvidia-(.+?)(?:-cu(\d+))?$/.exec(project) ?? [];
  if (part === undefined) return undefined;
  const shared = Number(major) >= 13 && !BESIDE_THE_TOOLKIT.has(part);
  return `nvidia/${shared ? `cu${major}` : part.replaceAll('-', '_')}/lib`;
}

/** The search path by which the library at `member` of a wheel reaches `folder` of `site-packages`. */
export function searchPath(member: string, folder: string): string {
  const installed = member.replace(/^[^/]+\.data\/(?:pure|plat)lib\//, '');
  return `$ORIGIN/${posix.relative(`/${posix.dirname(installed)}`, `/${folder}`)}`;
}
