// Finds out which distributions a job has, in its own Python and in the environments that its command makes.
import { realpathSync } from 'node:fs';
import { chmod, mkdir, readdir, readFile, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import * as z from 'zod';
import type { Package } from '../../records/lock';
import { normalizeProject } from '../../wheels/names';
import type { Environment } from '../environments/environment';
import type { JobContext } from '../job/job';
import LISTER from '../python/gpu_wheels_lock.py';

/** `isNew`: it was installed after the job began. `time` says when, in seconds by the clock of the disk. */
export type Found = Pick<Package, 'name' | 'version' | 'url' | 'own'> & {
  readonly isNew: boolean;
  readonly time: number;
};

/** The record that an installer leaves of a package that it took from a URL or a folder (PEP 610). */
const DirectUrl = z.object({
  url: z.string(),
  vcs_info: z.object({ vcs: z.string(), commit_id: z.string() }).optional(),
});

export class Inventory {
  /** The folders from which the job's own Python imports. */
  private readonly ownFolders = new Set<string>();

  private constructor(
    private readonly job: JobContext,
    private readonly environment: Environment,
    /** In seconds, by the clock of the disk. */
    private readonly began: number,
  ) {}

  /** Whatever is installed by now counts as the image's. */
  static async begin(job: JobContext, environment: Environment): Promise<Inventory> {
    await mkdir(listsOf(job), { recursive: true });
    // In a container, a command may run as another user.
    await chmod(listsOf(job), 0o777);
    return new Inventory(job, environment, await Inventory.now(job));
  }

  /** In seconds, by the clock of the disk. */
  static async now(job: JobContext): Promise<number> {
    await writeFile(listerOf(job), LISTER);
    return (await stat(listerOf(job))).ctimeMs / 1000;
  }

  /**
   * The job's own Python and what it can import. Undefined if it has none. With `looksAround`, what has been installed
   * elsewhere among the job's files is noted too, for `isolated`.
   */
  async own(looksAround: boolean): Promise<{ python: string; packages: Found[] } | undefined> {
    const { job, environment } = this;
    const args = [listerOf(job), ...(looksAround ? [job.folders.root] : [])].map((path) => environment.inside(path));
    const script = 'python "$0" "$@" || python3 "$0" "$@"';
    const { code, stdout } = await environment.capture(['/bin/sh', '-c', script, ...args]);
    const python = /^python\t(.+)$/m.exec(stdout)?.[1];
    if (code !== 0 || !python) return undefined;
    const rows = rowsOf(stdout);
    for (const [folder] of rows) this.ownFolders.add(folder);
    // Of two copies, the first on the path is the one that counts.
    const packages = new Map(rows.toReversed().map((row) => [normalizeProject(row[1]), this.parse(row)]));
    return { python, packages: [...packages.values()] };
  }

  /** What was last seen in each of the job's other environments. */
  async isolated(): Promise<Found[]> {
    const newest = new Map<string, Row[]>();
    for (const name of (await readdir(listsOf(this.job))).sort()) {
      const rows = rowsOf(await readFile(join(listsOf(this.job), name), 'utf8'));
      if (rows[0] && !this.ownFolders.has(rows[0][0])) newest.set(rows[0][0], rows);
    }
    return [...newest.values()].flatMap((rows) => rows.map((row) => this.parse(row))).filter(({ isNew }) => isNew);
  }

  private parse([folder, written, version, time, installer, directUrl]: Row): Found {
    const { folders, task, log } = this.job;
    const name = normalizeProject(written);
    const url = originOf(directUrl);
    const roots = [this.environment.inside(folders.root), realpathSync(folders.root)];
    const own =
      task.wheels.some(({ project }) => project === name) ||
      roots.some((root) => url?.startsWith(`${pathToFileURL(root).href}/`)) ||
      // `setup.py develop` leaves its metadata in the source folder.
      (!installer && roots.some((root) => folder.startsWith(`${root}/src/`)) && !folder.endsWith('-packages'));
    // A replay needs the whole name, which may well share a word with a login, such as the name of a company.
    const masked = (text: string): string => (log.secrets.areWhollyIn(text) ? log.secrets.redact(text) : text);
    return {
      name: normalizeProject(masked(written)),
      version: masked(version),
      url: url && !own ? log.secrets.redact(url) : undefined,
      own: own || undefined,
      isNew: Number(time) >= this.began,
      time: Number(time),
    };
  }
}

const listerOf = ({ folders }: JobContext): string => join(folders.helpers, 'gpu_wheels_lock.py');
const listsOf = ({ folders }: JobContext): string => join(folders.helpers, 'environments');

type Row = [folder: string, name: string, version: string, time: string, installer: string, directUrl: string];

function rowsOf(list: string): Row[] {
  const rows = list.split('\n').map((line) => line.split('\t'));
  return rows.filter((row): row is Row => row.length === 6 && row[1] !== '' && row[2] !== '');
}

function originOf(directUrl: string): string | undefined {
  try {
    const { url, vcs_info: repository } = DirectUrl.parse(JSON.parse(directUrl));
    return repository ? `${repository.vcs}+${withoutSecrets(url)}@${repository.commit_id}` : withoutSecrets(url);
  } catch {
    return undefined;
  }
}

/** Removes the login and the query from each URL in a text. A signed link keeps its signature in the query. */
export function withoutSecrets(text: string): string {
  return text.replace(/(?<=:\/\/)[^\s/]*@/g, '').replace(/(:\/\/[^\s?"']*)\?[^\s"']*/g, '$1');
}
