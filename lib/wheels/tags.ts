/** The tags of a file name. Each of the three parts is a set, and the wheel claims every combination. */
export interface Tags {
  readonly pythons: readonly string[];
  readonly abis: readonly string[];
  readonly platforms: readonly string[];
}

export function parseTags(tag: string): Tags {
  const [pythons = [], abis = [], platforms = []] = tag
    .toLowerCase()
    .split('-')
    .map((part) => part.split('.'));
  return { pythons, abis, platforms };
}

/** The processor of a Linux platform tag, such as `aarch64`. */
export function architectureOf(platform: string): string | undefined {
  const architecture = /^(?:linux|manylinux\d+|(?:many|musl)linux_\d+_\d+)_(.+)$/.exec(platform)?.[1];
  // An ELF header does not tell the generations of 32-bit processors apart.
  return architecture?.replace(/^armv\dl$/, 'armv7l').replace(/^i\d86$/, 'i686');
}
