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

const program = createProgram();
const commands = program
  .createHelp()
  .visibleCommands(program)
  .filter((command) => command.name() !== 'help');

test.each(commands.map((command) => [command.name(), command] as const))(
  'the section on %s has its flags and no others, itself or through a link',
  (name, command) => {
    expect(manual).toContain(`[${name}](#${name})`);
    const own = sections.get(name)!;
    const linked = [...own.matchAll(/\]\(#([\w-]+)\)/g)].map(([, anchor]) => sections.get(anchor!));
    expect(flagsIn([own, ...linked].join('\n'))).toEqual(new Set(command.options.map(({ long }) => long)));
  },
);
