export function table(heading: string[], rows: string[][]): string {
  const cell = (text: string): string => text.replace(/\s*\n\s*/g, ' ').replaceAll('|', '\\|');
  const line = (row: string[]): string => `| ${row.map(cell).join(' | ')} |`;
  return rows.length === 0 ? '' : [heading, heading.map(() => '---'), ...rows].map(line).join('\n');
}

export const code = (text: string): string => `\`${text}\``;

export const link = (text: string, heading: string): string =>
  `[${text}](#${heading.toLowerCase().replaceAll(' ', '-')})`;
