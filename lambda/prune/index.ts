import { Channel } from '../../lib/channel/channel';
import type { PruneReport } from '../../lib/channel/operations/prune';
import { openStore } from '../../lib/store/open';

export async function handler(): Promise<PruneReport> {
  const { GPU_WHEELS_CHANNEL = '', GPU_WHEELS_EXPIRE_DAYS = '', GPU_WHEELS_KEEP = '1' } = process.env;
  const rules = { olderThanDays: Number.parseFloat(GPU_WHEELS_EXPIRE_DAYS), keep: Number(GPU_WHEELS_KEEP) };
  const report = await new Channel(openStore(GPU_WHEELS_CHANNEL)).prune(rules);
  console.log(JSON.stringify(report));
  return report;
}
