// Reads the records of format 1, which versions 0.1.0 and 0.2.0 wrote. Each function gives the JSON of today's format.
// The pointers and the records under `builds/` need none, since only their number has changed.
import * as z from 'zod';

/** Version 0.2.0 marked the revisions that had a JSON page. Every revision of format 2 has one. */
export function projectOfFormat1(json: unknown): unknown {
  const { allPages: _, ...project } = z.looseObject({}).parse(json);
  return project;
}

const Release = z.looseObject({
  createdAt: z.iso.datetime(),
  wheels: z.array(z.looseObject({ testedBy: z.array(z.string()) })),
  provenance: z
    .looseObject({
      commits: z.record(z.string(), z.string()),
      tests: z.array(z.looseObject({ job: z.string(), gpu: z.string().optional() })),
    })
    .optional(),
});

/** Of a run's code it has only the commits. Of a wheel's tests, version 0.1.0 kept only the model of each GPU. */
export function releaseOfFormat1(json: unknown): unknown {
  const release = Release.parse(json);
  const { createdAt, wheels, provenance } = release;
  if (!provenance) return release;
  const evidenceOf = (job: string) => {
    const model = provenance.tests.find((test) => test.job === job)?.gpu;
    return model === undefined ? { job } : { job, gpu: { model } };
  };
  const sources = Object.entries(provenance.commits).map(([name, commit]) => [name, { commit, standing: 'own' }]);
  return {
    ...release,
    wheels: wheels.map((wheel) => ({ evidence: wheel.testedBy.map(evidenceOf), ...wheel })),
    provenance: { code: { sequence: Date.parse(createdAt), sources: Object.fromEntries(sources) }, ...provenance },
  };
}
