import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { tempFolder } from './paths';
import { run } from './programs';

const NOTE_PEAK = `process.on('exit', () =>
  require('fs').writeFileSync(__dirname + '/peak', String(process.resourceUsage().maxRSS / 1024)));`;

/** Runs Node with a capped heap, and gives the peak of its resident memory too. */
export async function runMeasured(args: string[], options?: Parameters<typeof run>[2]) {
  const folder = tempFolder({ 'note-peak.js': NOTE_PEAK, peak: 'Infinity' });
  const node = [process.execPath, '--max-old-space-size=200', '--require', join(folder, 'note-peak.js'), ...args];
  // maxRSS counts what a process held before its exec, so a small shell stands between this large one and Node.
  const outcome = await run('sh', ['-c', '"$@"; exit', 'sh', ...node], options);
  return { ...outcome, mebibytes: Number(readFileSync(join(folder, 'peak'), 'utf8')) };
}
