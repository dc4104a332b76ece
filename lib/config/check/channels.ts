import { distance } from 'fastest-levenshtein';
import { quote } from '../../base/text';
import type { Findings } from '../findings';
import { readValue } from '../parameters';
import type { ChannelPolicy, Parameter, PublishPolicy } from '../pipeline';
import type { Description } from '../schema';
import { sortedEntries } from '../tree';

const BUILT_IN = ['nightly', 'stable'];

export function readPublish({ publish, channels = {} }: Description, findings: Findings): PublishPolicy {
  const { channel = 'nightly', fixtures = false, datedFolders = false } = publish ?? {};
  const known = [...BUILT_IN, ...Object.keys(channels)];
  const meant = known.includes(channel) ? undefined : known.find((name) => distance(name, channel) <= 2);
  if (meant) {
    const message = `${quote(channel)} is a new channel. Did you mean ${quote(meant)}? If not, list it under "channels".`;
    findings.warn(['publish', 'channel'], 'new-channel', message);
  }
  return { channel, fixtures, datedFolders };
}

export function readChannels(
  { channels = {}, publish }: Description,
  parameters: ReadonlyMap<string, Parameter>,
  findings: Findings,
): Map<string, ChannelPolicy> {
  const given = new Map(Object.entries(channels));
  const names = new Set([...BUILT_IN, ...given.keys(), publish?.channel ?? 'nightly']);
  checkNames(names, given, findings);
  return new Map(
    [...names].map((name) => {
      const { stamp = 'none', prereleases = name !== 'stable', parameters: values = {} } = given.get(name) ?? {};
      if (stamp === 'dev' && !prereleases) {
        const message =
          'A "dev" stamp makes every wheel a pre-release, which this channel refuses. Set "prereleases: true".';
        findings.error(['channels', name, 'stamp'], 'conflict', message);
      }
      const texts = sortedEntries(Object.entries(values)).map(([key, value]) => {
        const path = ['channels', name, 'parameters', key];
        const parameter = parameters.get(key);
        if (!parameter) findings.unknown(path, 'parameter', key, ['parameters'], parameters.keys());
        return [key, parameter ? readValue(parameter, value, path, findings) : ''];
      });
      return [name, { parameters: Object.fromEntries(texts), stamp, prereleases }];
    }),
  );
}

/** A channel's name becomes a folder, which may ignore case, and a stack output, which drops "_" and "-". */
function checkNames(names: Set<string>, listed: Map<string, unknown>, findings: Findings): void {
  const owners = new Map<string, string>();
  for (const name of names) {
    const folded = name.toLowerCase().replace(/[_-]/g, '');
    const owner = owners.get(folded);
    owners.set(folded, owner ?? name);
    if (owner === undefined) continue;
    const path = listed.has(name) ? ['channels', name] : ['publish', 'channel'];
    findings.error(
      path,
      'name-clash',
      `${quote(name)} differs from the channel ${quote(owner)} only in case, "_" or "-". Use that channel, or rename this one.`,
    );
  }
}
