import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createProgram } from '../../lib/cli/program';
import { ROOT } from '../support/paths';

const manual = readFileSync(join(ROOT, 'docs', 'cli.md'), 'utf8');
const anchorOf = (heading: string) =>
  heading
    .toLowerCase()
    .replaceAll(' ', '-')
    .replace(/[^\w-]/g, '');
const sections = new Map(manual.split(/^#+ /m).map((section) => [anchorOf(section.split('\n')[0]!), section]));
const flagsIn = (text: string) => new Set(text.match(/(?<![\w-])--[a-z][a-z-]*/g));

test('the section on each command has its flags and no others, itself or through a link', async () => {
  const program = await createProgram();
  const commands = program.createHelp().visibleCommands(program);
  expect(commands.length).toBeGreaterThan(15);
  for (const command of commands.filter((command) => command.name() !== 'help')) {
    const name = command.name();
    expect(manual).toContain(`[${name}](#${name})`);
    const own = sections.get(name)!;
    const linked = [...own.matchAll(/\]\(#([\w-]+)\)/g)].map(([, anchor]) => sections.get(anchor!));
    const flags = new Set(command.options.map(({ long }) => long));
    expect({ name, flags: flagsIn([own, ...linked].join('\n')) }).toEqual({ name, flags });
  }
});
