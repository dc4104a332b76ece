// `npm run smoke:aws [-- --compute TYPE --spot --encrypted --profile NAME --region NAME --yes]`: the one test that needs an AWS account.
import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { parseArgs } from 'node:util';
import { messageOf } from '../../lib/base/errors';
import { findManifest, requireSession } from '../../lib/cli/hosts/aws-host';
import { findRun } from '../../lib/cli/hosts/host';
import { chooseAws, openHost } from '../../lib/cli/hosts/open';
import { installFrom } from './install';
import { writePipeline } from './pipeline';
import { CLI, ROOT, run } from './programs';
import { MOST_MINUTES, smoke } from './smoke';

async function ask(question: string): Promise<boolean> {
  process.stdout.write(`${question} [y/N] `);
  const lines = createInterface(process.stdin);
  const { value = '' } = await lines[Symbol.asyncIterator]().next();
  lines.close();
  return /^y(es)?$/i.test(value.trim());
}

async function main(): Promise<number> {
  const options = {
    compute: { type: 'string', default: 'gpu-small' },
    spot: { type: 'boolean' },
    encrypted: { type: 'boolean', default: false },
    profile: { type: 'string' },
    region: { type: 'string' },
    yes: { type: 'boolean' },
  } as const;
  const { values: flags } = parseArgs({ options });
  chooseAws(flags);
  const stack = `GpuWheelsSmoke-${randomBytes(3).toString('hex')}`;
  const scratch = mkdtempSync(join(tmpdir(), 'gpu-wheels-smoke-'));
  let interrupted = false;
  try {
    const { file, machine } = writePipeline(scratch, flags.compute, flags.spot);
    const { encrypted } = flags;
    const context = [`stack=${stack}`, `file=${file}`, `minutes=${MOST_MINUTES}`, `encrypted=${encrypted}`].flatMap(
      (pair) => ['--context', pair],
    );
    const app = ['--app', 'node scripts/smoke-aws/app.js', ...context, '--output', join(scratch, 'cdk.out')];
    const trial = { stack, file, machine, encrypted, reportFolder: join(ROOT, '.cache', stack) };
    return await smoke(trial, {
      say: console.log,
      async confirm(question) {
        if (!flags.yes && !(await ask(question))) return false;
        // From here on, Ctrl-C ends the program under way, and this one stays to clean up.
        for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => (interrupted = true));
        return true;
      },
      cdk: (...args) => run(join(ROOT, 'node_modules', '.bin', 'cdk'), [...args, ...app, '--no-notices']),
      gpuWheels: (...args) => run(process.execPath, [CLI, ...args]),
      async install(project, module) {
        const { channels } = await findManifest(stack, undefined, await requireSession());
        await installFrom(channels.nightly?.location ?? '', project, module, join(scratch, 'venv'));
      },
      summary: async () => findRun(await openHost({ ...flags, stack, store: scratch }), 'latest'),
      interrupted: () => interrupted,
    });
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

main().then(
  (status) => {
    process.exitCode = status;
  },
  (error: unknown) => {
    console.error(messageOf(error));
    process.exitCode = 2;
  },
);
