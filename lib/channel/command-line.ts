import { shellWord } from '../base/shell-word';

/** A command to show, which works as it is pasted. Only the words that need quotes get them. */
export function commandLine(...words: string[]): string {
  return words.map((word) => (/^[\w%+=:,./@-]+$/.test(word) ? word : shellWord(word))).join(' ');
}

/** One of our commands on a channel, in double quotes, for use in a sentence. */
export function channelCommand(name: string, location: string, ...flags: string[]): string {
  return `"${commandLine('gpu-wheels', name, location, ...flags)}"`;
}
