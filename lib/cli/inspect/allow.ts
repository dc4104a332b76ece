import { InvalidArgumentError, Option } from 'commander';
import { closest } from 'fastest-levenshtein';
import { FINDING_CODES, isFindingCode } from '../../wheels/finding-codes';

export function allowOption(): Option {
  const help = 'accept the findings with these codes; repeat it, or put commas between them';
  return new Option('--allow <codes>', help).argParser((text: string, earlier: string[] = []) => {
    const codes = text.split(',').flatMap((code) => code.trim().toLowerCase() || []);
    const unknown = codes.find((code) => !isFindingCode(code));
    if (unknown === undefined) return [...earlier, ...codes];
    const nearest = closest(unknown.slice(0, 100), Object.keys(FINDING_CODES));
    throw new InvalidArgumentError(`No finding that can be allowed has that code. The nearest is ${nearest}.`);
  });
}
