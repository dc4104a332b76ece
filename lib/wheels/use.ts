import * as z from 'zod';

/** What one test job did with one wheel that it installed. Extensions are named by their paths in the wheel. */
export const WheelUse = z.object({
  /** Whether any Python process of the job's command loaded a module of the wheel. */
  imported: z.boolean(),
  /** The compiled extensions that such a process loaded. */
  loaded: z.array(z.string()),
  /** The compiled extensions that none did. */
  neverLoaded: z.array(z.string()),
});
export type WheelUse = z.infer<typeof WheelUse>;

/** What several tests did with one wheel between them: an extension was never loaded if none of them loaded it. */
export function combineUse(uses: readonly WheelUse[]): WheelUse {
  const loaded = new Set(uses.flatMap((use) => use.loaded));
  const neverLoaded = new Set(uses.flatMap((use) => use.neverLoaded).filter((path) => !loaded.has(path)));
  return {
    imported: uses.some((use) => use.imported),
    loaded: [...loaded].sort(),
    neverLoaded: [...neverLoaded].sort(),
  };
}
