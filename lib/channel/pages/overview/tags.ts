// Wheel tags, such as `cp311-cp311-manylinux_2_28_x86_64`, in words.

const LEGACY_GLIBC: Record<string, string> = { manylinux1: '2.5', manylinux2010: '2.12', manylinux2014: '2.17' };

export const inOrder = (items: readonly string[]): string[] =>
  [...new Set(items)].sort((a, b) => a.localeCompare(b, 'en', { numeric: true }));

/** `3.11`, `3.13t` or `PyPy 3.10`. Undefined for a tag such as `py3`, which names no interpreter. */
export function namedPython(python: string, abi = ''): string | undefined {
  const [, interpreter, major, minor] = /^(cp|pp)(\d)(\d+)$/.exec(python) ?? [];
  return interpreter && `${interpreter === 'pp' ? 'PyPy ' : ''}${major}.${minor}${/^cp\d+t$/.test(abi) ? 't' : ''}`;
}

/** `3.10, 3.11, 3.13t`; or, for a wheel that suits any Python, what its metadata requires. */
export function pythonsOf(tags: readonly string[], requiresPython: string | undefined): string {
  const versions = tags.flatMap((tag) => {
    const [pythons = '', abi = ''] = tag.split('-');
    return pythons.split('.').map((python) => {
      const named = namedPython(python, abi);
      if (!named) return python.startsWith('py') ? (requiresPython ?? 'Any') : python;
      return abi.startsWith('abi3') ? `${named} and later` : named;
    });
  });
  return inOrder(versions).join(', ');
}

/** `Linux x86_64, glibc 2.28+`. The glibc is the newer of what a tag claims and what `symbolTags` show to be needed. */
export function platformsOf(tags: readonly string[], symbolTags: readonly string[]): string {
  const platforms = tags.map((tag) => {
    // A wheel may have several platform tags, joined by dots. It claims the oldest glibc among them.
    const aliases = (tag.split('-')[2] ?? '').split('.');
    const machine = /^(?:manylinux(?:_\d+_\d+|\d+)|linux)_(.+)$/.exec(aliases[0] ?? '')?.[1];
    if (machine === undefined) return aliases[0] === 'any' ? 'Any' : aliases.join(', ');
    const claimed = inOrder(aliases.flatMap(glibcOf)).slice(0, 1);
    const glibc = inOrder([...claimed, ...symbolTags.filter((other) => other.endsWith(machine)).flatMap(glibcOf)]).at(
      -1,
    );
    return `Linux ${machine}${glibc ? `, glibc ${glibc}+` : ''}`;
  });
  return inOrder(platforms).join('; ');
}

function glibcOf(platform: string): string[] {
  const glibc =
    /^manylinux_(\d+_\d+)/.exec(platform)?.[1]?.replace('_', '.') ?? LEGACY_GLIBC[platform.split('_')[0] ?? ''];
  return glibc ? [glibc] : [];
}
