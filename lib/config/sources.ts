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
