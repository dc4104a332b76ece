// Where a repaired library must look for the libraries that other wheels install beside it.
import { posix } from 'node:path';
import { toolkitPart } from '../../wheels/native/providers';
import type { NeededWheel } from '../job/needed-wheels';

/** The file name of each library in these wheels, to its folder in `site-packages`. */
export function librariesOf(wheels: readonly Pick<NeededWheel, 'files'>[]): Map<string, string> {
  const paths = wheels.flatMap(({ files }) => [...files.keys()]).filter((path) => /\.so(?:\.\d+)*$/.test(path));
  return new Map(paths.map((path) => [posix.basename(path), posix.dirname(path)]));
}

/** These kept a folder of their own when CUDA 13 moved the toolkit's parts into one. */
const BESIDE_THE_TOOLKIT = new Set(['cudnn', 'cusparselt', 'nccl', 'nvshmem']);

/** The folders in `site-packages` where NVIDIA's project `provider` may put `library`; none for any other project. */
export function nvidiaFolders(library: string, provider: string | undefined): string[] {
  const part = toolkitPart(library);
  // `cuda-toolkit` holds no libraries itself. It requires a project for each part, of CUDA 12 or 13.
  const projects = provider === 'cuda-toolkit' && part ? [`nvidia-${part}`, `nvidia-${part}-cu12`] : [provider ?? ''];
  return projects.flatMap((project) => {
    const [, name, major = '13'] = /^nvidia-(.+?)(?:-cu(\d+))?$/.exec(project) ?? [];
    if (name === undefined) return [];
    const shared = Number(major) >= 13 && !BESIDE_THE_TOOLKIT.has(name);
    return `nvidia/${shared ? `cu${major}` : name.replaceAll('-', '_')}/lib`;
  });
}

/** The search path by which the library at `member` of a wheel reaches `folder` of `site-packages`. */
export function searchPath(member: string, folder: string): string {
  const installed = member.replace(/^[^/]+\.data\/(?:pure|plat)lib\//, '');
  return `$ORIGIN/${posix.relative(`/${posix.dirname(installed)}`, `/${folder}`)}`;
}
