import { mkdir, readdir } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { admits } from '../../wheels';
import type { Environment } from '../environments/environment';
import { JobFailure } from '../failure';
import type { JobContext } from '../job/job';
import { Python } from '../job/python';
import { lastLines } from '../processes';
import ADD_SEARCH_PATHS from './add_search_paths.py';

/**
 * The versions that can be trusted. An older auditwheel ignores wildcards in what it is told to leave out, or cannot
 * choose a platform. patchelf damages libraries before 0.14.5, and in 0.18.
 */
const TOOLS = { auditwheel: '>=6.4', patchelf: '>=0.14.5,!=0.18.*' };
type Tool = keyof typeof TOOLS;

/** Installs its arguments into a folder, with the first Python that is new enough for auditwheel, or else with any. */
const INSTALL = `for oldest in 9 0; do
  for python in python python3 /usr/bin/python3 /opt/python/cp3*/bin/python; do
    "$python" -c "import pip, sys; sys.exit(sys.version_info < (3, $oldest))" 2>/dev/null &&
      PIP_CONSTRAINT= exec "$python" -I -m pip install --quiet --no-compile --target "$0" "$@"
  done
done
exit 127`;

/**
 * Runs a command with auditwheel and patchelf on PATH, and with the CUDA toolkit's libraries on LD_LIBRARY_PATH. A
 * build seldom needs either, so the job will not have set them.
 */
const WITH_TOOLS = `tools=$0
[ ! -d "$tools" ] || export PATH="$tools/bin:$PATH" PYTHONPATH="$tools"
nvcc=$(command -v "\${CUDACXX:-nvcc}")
for home in "$CUDA_HOME" "$CUDA_PATH" "\${nvcc%/bin/*}"; do
  [ -z "$home" ] || export LD_LIBRARY_PATH="\${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$home/lib64:$home/lib"
done
exec "$@"`;

/** auditwheel and patchelf in a job's environment. */
export class RepairTools {
  private runs = 0;
  private isProvided = false;
  private readonly folder: string;

  constructor(
    private readonly job: JobContext,
    private readonly environment: Environment,
  ) {
    this.folder = environment.inside(join(job.folders.runner, 'repair-tools'));
  }

  /** Gives the path of the repaired copy. */
  async repair(wheel: string, excluded: readonly string[]): Promise<string> {
    const { job, environment } = this;
    const { repairPlatform } = job.task.settings;
    const folder = join(job.folders.runner, `repaired-${this.runs++}`);
    await mkdir(folder);
    const command = [
      ...['auditwheel', 'repair', '--wheel-dir', environment.inside(folder)],
      ...(repairPlatform ? ['--plat', repairPlatform] : []),
      ...excluded.flatMap((library) => ['--exclude', library]),
      environment.inside(wheel),
    ];
    job.log.line(`$ ${command.join(' ')}`);
    await this.run(wheel, command);
    const [repaired] = await readdir(folder);
    if (repaired === undefined) throw new JobFailure('repair', `auditwheel wrote no wheel for ${basename(wheel)}.`);
    return join(folder, repaired);
  }

  /** `additions` are by the path of each binary in the wheel, which is changed in place. */
  async addSearchPaths(wheel: string, additions: ReadonlyMap<string, readonly string[]>): Promise<void> {
    const { job, environment } = this;
    const python = await Python.find(job, environment);
    await this.run(wheel, [
      python?.executable ?? 'python3',
      await environment.place('add_search_paths.py', ADD_SEARCH_PATHS),
      environment.inside(wheel),
      await environment.place('search-paths.json', JSON.stringify(Object.fromEntries(additions))),
    ]);
    const folders = [...new Set([...additions.values()].flat())].join(', ');
    job.log.line(`Mended ${basename(wheel)}: it looks for its requirements' libraries in ${folders}.`);
  }

  /** Uses the environment's own tools, as in a manylinux image, and installs apart those that it lacks. */
  private async provide(): Promise<void> {
    const { job, environment } = this;
    const lacking: string[] = [];
    for (const tool of (job.task.settings.repair ? ['auditwheel', 'patchelf'] : ['patchelf']) as Tool[]) {
      const { stdout } = await environment.capture([tool, '--version']);
      const version = /\d+(?:\.\d+)+/.exec(stdout)?.[0];
      if (version !== undefined && admits(TOOLS[tool], version)) continue;
      if (version !== undefined)
        job.log.line(`${tool} ${version} is not used, since only ${TOOLS[tool]} can be trusted.`);
      lacking.push(tool + TOOLS[tool]);
    }
    if (lacking.length > 0 && (await environment.run(['sh', '-c', INSTALL, this.folder, ...lacking])) !== 0) {
      const advice = 'The log says why. auditwheel needs Python 3.9 or later; a recent manylinux image has both tools.';
      throw new JobFailure('repair', `pip could not install ${lacking.join(' and ')}. ${advice}`);
    }
    this.isProvided = true;
  }

  private async run(wheel: string, command: readonly string[]): Promise<void> {
    if (!this.isProvided) await this.provide();
    const { code, stdout, stderr } = await this.environment.capture(['sh', '-c', WITH_TOOLS, this.folder, ...command]);
    const said = `${stdout}${stderr}`.trim();
    if (said) this.job.log.line(said);
    await this.environment.reclaimFiles();
    if (code !== 0) throw new JobFailure('repair', `${basename(wheel)} could not be repaired. ${explain(said)}`);
  }
}

function explain(said: string): string {
  const missing = /required library "(.+)" could not be located/.exec(said)?.[1];
  if (missing) {
    return (
      `It needs ${missing}, which auditwheel cannot find. To bundle it, export LD_LIBRARY_PATH with its folder in ` +
      `"setup". If users get it in another way, add it to "repairExclude".`
    );
  }
  if (/too-recent versioned symbols/.test(said)) {
    return 'It uses a newer glibc or libstdc++ than the platform allows. Build in a manylinux image, or set a newer "repairPlatform".';
  }
  return `The repair's output ends with:\n${lastLines(said, 3)}`;
}
