import { posix } from 'node:path';
import * as z from 'zod';

const paths = z.array(z.string()).optional();

/** Where a source's files come from. */
export const Source = z.discriminatedUnion('kind', [
  z.object({
    kind: z.literal('git'),
    url: z.string(),
    ref: z.string().optional(),
    secret: z.string().optional(),
    connection: z.string().optional(),
    paths,
  }),
  z.object({ kind: z.literal('sdist'), requirement: z.string(), paths }),
  z.object({ kind: z.literal('path'), path: z.string(), paths }),
]);
export type Source = z.infer<typeof Source>;

/** Whether a git `url` is a folder. By git's rule, a colon before the first slash ends a scheme or a host. */
export function isFolder(url: string): boolean {
  return !/^[^/]*:/.test(url);
}

/** The repository and the ref that a git source follows, as one text for all the usual ways to spell them. */
export function trackOf({ url, ref = 'HEAD' }: { readonly url: string; readonly ref?: string }): string {
  const address = url.replace(/^file:\/\//, '');
  const repository = isFolder(address)
    ? posix.join(address, '.')
    : address.replace(/^[^/]*(\/\/[^/]*|:)/, (host) => host.toLowerCase()).replace(/(\.git)?\/*$/, '');
  return `${repository} ${ref.replace(/^refs\/(heads|tags)\//, '')}`;
}

/** A git source and all others with its `url` and `ref`. They are parts of one repository, and move together. */
export function partsWith(sources: ReadonlyMap<string, Source>, name: string): string[] {
  const source = sources.get(name);
  if (source?.kind !== 'git') return [name];
  return [...sources].flatMap(([other, its]) => (its.kind === 'git' && trackOf(its) === trackOf(source) ? other : []));
}

/** Gives the ref of each source to the other parts of its repository too, unless they have one of their own. */
export function moveTogether(
  sources: ReadonlyMap<string, Source>,
  refs: Readonly<Record<string, string>> = {},
): Record<string, string> {
  const spread = Object.entries(refs).flatMap(([name, ref]) => partsWith(sources, name).map((part) => [part, ref]));
  return { ...Object.fromEntries(spread), ...refs };
}
