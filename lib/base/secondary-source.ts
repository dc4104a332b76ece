/**
 * CodeBuild clones a source that has a `connection` as one of a build's secondary sources. The stack declares it under
 * this identifier, and the runner finds the clone by it.
 */
export const secondarySourceId = (source: string): string => `source_${source.replaceAll('-', '_')}`;
