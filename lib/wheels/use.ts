import * as z from 'zod';

/** What one test job did with one wheel that it installed. Extensions are named by their paths in the wheel. */
export const WheelUse = z.object({
  /** Whether any Python process of the job's command loaded a module of the wheel. */
  imported: z.boolean(),
  /** The compiled extensions that such a process loaded. */
  loaded: z.array(z.string()),
  /** The compiled extensions that none did. */
  neverLoaded: z.array(z.string()),
  /** False for a wheel that holds only libraries, programs or data, which a test can use without importing anything. */
  importable: z.boolean().optional(),
  /** Whether an extension module was among `loaded`. Absent if the wheel has none, or the record does not say. */
  extensionLoaded: z.boolean().optional(),
  /** The job had no GPU, and the import or an extension failed for want of the GPU's driver. */
  lackedDriver: z.boolean().optional(),
});
export type WheelUse = z.infer<typeof WheelUse>;

/** Why a test that passed shows too little of a wheel, if it does. */
export function shortfallOf(use: WheelUse): 'never-imported' | 'extension-untested' | undefined {
  if (!use.imported && use.importable !== false) return 'never-imported';
  return use.extensionLoaded === false ? 'extension-untested' : undefined;
}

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
