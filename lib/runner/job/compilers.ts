// Keeps a job's compilers from making a wheel that only seems right.
import { createReadStream } from 'node:fs';
import { chmod, mkdir, readdir, readFile, writeFile } from 'node:fs/promises';
import { availableParallelism, totalmem } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import type { Environment } from '../environments/environment';
import type { JobContext } from './job';

/**
 * ccache runs this in front of a compiler's preprocessor, by whose output it knows a file. For CUDA that output shows
 * the code of one architecture only, so an edit for another would get the old kernel. When the preprocessor fails,
 * ccache leaves the file to the compiler and stores nothing.
 */
const BEFORE_PREPROCESSOR = `#!/bin/sh
case " $* " in *nvcc" "* | *".cu "* | *" -x cu "* | *" -x cuda "*) exit 1 ;; esac
exec "$@"
`;

/**
 * GCC runs this in place of its assembler, whichever build system called it, and tells it the options that it was
 * given. A build also compiles small programs to find out what works, and those do not count.
 */
const ASSEMBLER = `#!/bin/sh
case "$COLLECT_GCC_OPTIONS" in *"=native'"*)
  for input; do :; done
  case "$input" in *.s) grep -q -e '[@%]function' -e '\\.gnu\\.lto' "$input" && ! grep -q '^main:' "$input" ;; esac &&
    printf '%s\\n' "$COLLECT_GCC_OPTIONS" >>"\${0%/*}/calls"
esac
exec "$(COMPILER_PATH=$GPU_WHEELS_COMPILER_PATH "\${COLLECT_GCC:-gcc}" -print-prog-name=as)" "$@"
`;
const FEATURE_TEST = /cmTC_|conftest|meson-private|flag_?check|\btmp\w{8}\.o\b/;
const PROCESSOR = /(?<=^|[\s'])-m(?:arch|cpu)=[\w.+-]+/g;

const folderOf = ({ folders }: JobContext): string => join(folders.runner, 'compilers');

/** Call it after `setup`, which may set the same variables. */
export async function watchCompilers(job: JobContext, environment: Environment): Promise<void> {
  const { kind, settings } = job.task;
  if (kind !== 'test') await limitProcesses(environment);
  if (kind !== 'wheel' && settings.cacheDirs.length === 0) return;
  const folder = folderOf(job);
  await mkdir(folder);
  await writeFile(join(folder, 'before-preprocessor'), BEFORE_PREPROCESSOR, { mode: 0o755 });
  const inside = (name: string): string => environment.inside(join(folder, name));
  await environment.set(new Map([['CCACHE_PREFIX_CPP', inside('before-preprocessor')]]));
  // ccache does not know that nvcc takes flags from these. The file also sets apart what was cached without the guard.
  const { stdout } = await environment.capture(['sh', '-c', 'echo "$NVCC_PREPEND_FLAGS;$NVCC_APPEND_FLAGS"']);
  await writeFile(join(folder, 'nvcc-flags'), stdout);
  await environment.prepend('CCACHE_EXTRAFILES', inside('nvcc-flags'));
  if (kind !== 'wheel') return;

  const own = await environment.capture(['sh', '-c', 'printf %s "$COMPILER_PATH"']);
  await writeFile(join(folder, 'as'), ASSEMBLER, { mode: 0o755 });
  await writeFile(join(folder, 'calls'), '');
  // In a container, a command may run as another user.
  await chmod(join(folder, 'calls'), 0o666);
  await environment.set(new Map([['GPU_WHEELS_COMPILER_PATH', own.stdout]]));
  await environment.prepend('COMPILER_PATH', inside('.'));
}

/** What nvcc may take for a file that includes torch's headers. */
const BYTES_PER_PROCESS = 4 * 2 ** 30;

export function processLimit(cores: number, memory: number): number {
  return Math.max(1, Math.min(cores, Math.round(memory / BYTES_PER_PROCESS)));
}

/** Build tools count cores alone, and so run out of memory. If the job sets one of these, the others follow it. */
async function limitProcesses(environment: Environment): Promise<void> {
  const limit = processLimit(availableParallelism(), Math.min(totalmem(), process.constrainedMemory() || Infinity));
  await environment.setUnlessSet(['MAX_JOBS', 'CMAKE_BUILD_PARALLEL_LEVEL', 'CARGO_BUILD_JOBS'], limit);
}

/** The flag, if there was one, by which the build asked for the very processor of its machine. */
export async function nativeFlagOf(job: JobContext): Promise<string | undefined> {
  const calls = [
    [join(folderOf(job), 'calls'), /./],
    // clang has an assembler of its own, so its calls are seen only where the build prints them.
    [job.log.path, /\bclang\S* .*(?:^| )-c /],
  ] as const;
  for (const [file, isCall] of calls) {
    for await (const line of createInterface(createReadStream(file))) {
      if (!line.includes('=native') || !isCall.test(line) || FEATURE_TEST.test(line)) continue;
      // The last of several wins.
      const flag = line.match(PROCESSOR)?.at(-1);
      if (flag?.endsWith('=native')) return flag;
    }
  }
  return (await cargoUsedNative(job)) ? '-C target-cpu=native' : undefined;
}

/** cargo keeps the flags of each crate, from whichever variable or file they came. */
async function cargoUsedNative({ folders }: JobContext): Promise<boolean> {
  const targets = [...new Set([folders.checkout, folders.working])].map((folder) => join(folder, 'target'));
  for (const target of targets) {
    for (const path of await readdir(target, { recursive: true }).catch(() => [])) {
      const isRecord = /\.fingerprint\/[^/]+\/(?:lib|bin)-[^/]+\.json$/.test(path);
      if (isRecord && (await readFile(join(target, path), 'utf8')).includes('target-cpu=native')) return true;
    }
  }
  return false;
}
