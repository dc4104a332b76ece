import type { Command, Option } from 'commander';
import { createProgram } from '../../lib/cli/program';
import { code, link, table } from './markdown';

/** Flags that many commands take. Each group is described once, and is known by its first flag. */
const GROUPS = [
  { heading: 'Choosing a deployment', flags: ['--stack', '--pipeline', '--profile', '--region'] },
  {
    heading: 'The input of a run',
    flags: ['--param', '--ref', '--channel', '--no-publish', '--only', '--no-cache', '--from'],
  },
];

/** A help text is plain text, in which Markdown would take `*`, `<` and the like for its own. */
function sentence(text: string): string {
  const escaped = text.replace(/[*<$\\]/g, '\\$&').replace(/(?<![\w-])--[a-z][a-z-]*/g, code);
  return escaped.replace(/^[a-z]+,? /, (word) => word.charAt(0).toUpperCase() + word.slice(1)).replace(/\.?$/, '.');
}

const optionsOf = (command: Command): Option[] => command.options.filter(({ hidden }) => !hidden);
const inGroup = (flags: string[], { long = '' }: Option): boolean => flags.includes(long);
const hasGroup = (command: Command, flags: string[]): boolean =>
  optionsOf(command).filter((option) => inGroup(flags, option)).length === flags.length;

function optionRow(command: Command, option: Option): string[] {
  return [code(option.flags), sentence(command.createHelp().optionDescription(option))];
}

function section(command: Command): string[] {
  const help = command.createHelp();
  const groups = GROUPS.filter(({ flags }) => hasGroup(command, flags));
  const own = optionsOf(command).filter((option) => !groups.some(({ flags }) => inGroup(flags, option)));
  const rows = [
    ...help.visibleArguments(command).map((one) => [code(one.name()), sentence(help.argumentDescription(one))]),
    ...own.map((option) => optionRow(command, option)),
  ];
  const links = groups.map(({ heading }) => link(heading.toLowerCase(), heading));
  return [
    `### ${command.name()}`,
    `${code(help.commandUsage(command))}: ${sentence(command.description())}`,
    table(['Argument or flag', 'Meaning'], rows),
    links.length > 0 ? `It also takes the flags for ${links.join(' and ')}.` : '',
  ];
}

export async function cliPage(): Promise<string[]> {
  const program = await createProgram();
  const commands = program
    .createHelp()
    .visibleCommands(program)
    .filter((command) => command.name() !== 'help');
  const groups = GROUPS.flatMap(({ heading, flags }) => {
    const sample = commands.find((command) => hasGroup(command, flags));
    if (!sample) throw new Error(`No command has all the flags of "${heading}". Correct GROUPS.`);
    const rows = optionsOf(sample).flatMap((option) => (inGroup(flags, option) ? [optionRow(sample, option)] : []));
    return [`### ${heading}`, table(['Flag', 'Meaning'], rows)];
  });
  return [
    '# Commands and flags',
    'Each command prints the same with `--help`. [The command line](../cli.md) explains what the commands share.',
    commands.map((command) => link(command.name(), command.name())).join(' · '),
    '## Commands',
    ...commands.flatMap(section),
    '## Shared flags',
    ...groups,
  ];
}
