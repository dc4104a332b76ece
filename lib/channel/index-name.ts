const LAYOUT_FOLDERS =
  'builds dates files fixtures folders front.json index.html indexes latest.json names projects releases simple'.split(
    ' ',
  );

/** Why `name` cannot be a variant index, which is a folder beside the channel's own; undefined if it can. */
export function indexNameProblem(name: string): string | undefined {
  if (!/^[A-Za-z0-9][\w.-]{0,63}$/.test(name)) {
    return `"${name}" cannot name an index. Use up to 64 letters, digits, ".", "_" and "-", starting with a letter or digit, such as "cu124".`;
  }
  if (LAYOUT_FOLDERS.includes(name.toLowerCase()) || /^\d{4}-\d\d-\d\d/.test(name)) {
    return `"${name}" cannot name an index, because a channel keeps its own files under that name. Choose another, such as "cu124".`;
  }
  return undefined;
}
