import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { InputError, messageOf } from '../../base/errors';

/** In the order of download. The parts that are small and least likely to fail come first. */
export const PARTS = ['report', 'locks', 'logs', 'artifacts', 'wheels', 'fixtures'] as const;
export type Part = (typeof PARTS)[number];

/** How to write each part to a path, if there is anything to write. */
export type Parts = Partial<Record<Part, (path: string) => Promise<void>>>;

const nameOf = (part: Part): string => (part === 'report' ? 'report.html' : part);

/** Yields the path of each part once it is whole. Nothing is replaced, and no part is left half-written. */
export async function* saveParts(parts: Parts, wanted: readonly Part[], out: string): AsyncGenerator<[Part, string]> {
  const taken = wanted
    .filter((part) => parts[part])
    .map((part) => join(out, nameOf(part)))
    .find(existsSync);
  if (taken) throw new InputError(`${taken} exists already. Remove it, or choose another folder with --out.`);
  await mkdir(out, { recursive: true }).catch((error: unknown) => {
    throw new InputError(`Cannot download to ${out}: ${messageOf(error)}. Choose another folder with --out.`);
  });
  const staging = await mkdtemp(join(out, '.download-'));
  try {
    for (const part of wanted) {
      const [draft, path] = [join(staging, nameOf(part)), join(out, nameOf(part))];
      await parts[part]?.(draft);
      if (!existsSync(draft)) continue;
      await rename(draft, path);
      yield [part, path];
    }
  } finally {
    await rm(staging, { recursive: true, force: true });
  }
}
