/** The form that the name of a source, a matrix key or a secret has in a variable. */
export function variableName(name: string): string {
  return name.toUpperCase().replace(/[^A-Z0-9]/g, '_');
}
