// lib/wheels is imported file by file, because its index loads schemas, which takes as long as inspecting a small
// wheel.
import { stat } from 'node:fs/promises';
import { basename } from 'node:path';
import type { Command } from 'commander';
import { mapConcurrently } from '../../base/concurrency';
import { InputError } from '../../base/errors';
import { digestFile } from '../../base/hash';
import { notAllowed } from '../../wheels/audit';
import { error, printable, warning } from '../../wheels/checks/finding';
import { type Contents, readContents } from '../../wheels/contents';
import { type InspectedWheel, inspectContents, WHEELS_AT_ONCE } from '../../wheels/inspect';
import { mixedRequirements } from '../../wheels/requirements';
import { builtFor, runsOn } from '../../wheels/runs-on';
import { MAX_SIZE } from '../../wheels/wheel-file';
import type { Finding } from '../../wheels/wheel-info';
import { allowOption } from '../inspect/allow';
import { type AskedGpu, parseGpu } from '../inspect/gpu-option';
import { type Inspection, inspectionJson, inspectionText } from '../inspect/show';
import { EXIT, print, printJson } from '../output';

interface Flags {
  readonly gpu?: AskedGpu;
  readonly allow?: string[];
  readonly json?: boolean;
}

export function registerInspect(program: Command): void {
  program
    .command('inspect')
    .description('say which GPUs and systems wheels will run on, and what is wrong with them; exits 1 on an error')
    .argument('<wheel...>', 'wheel files, from any build')
    .option(
      '--gpu <gpu>',
      'ask about one GPU, such as A10G, g5.xlarge or 8.6; it is an error if no kernel runs on it',
      parseGpu,
    )
    .addOption(allowOption())
    .option('--json', 'print one JSON document, with every library and finding')
    .action(async (paths: string[], flags: Flags) => {
      const wheels = await inspectAll(paths, flags);
      if (flags.json) printJson({ wheels: wheels.map((wheel) => inspectionJson(wheel, flags.gpu)) });
      else print(wheels.map((wheel) => inspectionText(wheel, flags.gpu)).join('\n\n'));
      const hasError = wheels.some(({ audit }) => audit.findings.some(({ severity }) => severity === 'error'));
      if (hasError) process.exitCode = EXIT.failed;
    });
}

async function inspectAll(paths: readonly string[], { gpu, allow }: Flags): Promise<Inspection[]> {
  const read = await mapConcurrently(paths, WHEELS_AT_ONCE, (path) =>
    readContents(path).catch((thrown) => asDamaged(path, thrown)),
  );
  const sound = read.filter((wheel): wheel is Contents => 'info' in wheel);
  const inspected = inspectContents(sound, { allow });
  return read.map((wheel) => {
    if (!('info' in wheel)) return wheel;
    const nth = sound.indexOf(wheel);
    const own = inspected[nth] as InspectedWheel;
    const findings = [...own.audit.findings, ...askedFindings(own, inspected.slice(0, nth), gpu)];
    return { ...own.info, audit: { ...own.audit, findings: notAllowed(findings, allow) } };
  });
}

/**
 * The findings that depend on the command's other arguments: the GPU of `--gpu`, and the wheels named before this one.
 */
function* askedFindings({ info, audit }: InspectedWheel, earlier: InspectedWheel[], gpu?: AskedGpu): Iterable<Finding> {
  if (gpu && runsOn(audit, gpu.capability) === 'no') {
    const message =
      `None of its kernels can run on compute capability ${gpu.capability}: they are built for ` +
      `${builtFor(audit).join(', ')}. Use a build for that GPU, or add "${gpu.capability}" to cudaArchs.`;
    yield error('unsupported-gpu', message);
  }
  const mixed = mixedRequirements(
    info,
    earlier.map((other) => other.info),
  );
  if (mixed) yield warning('mixed-requirements', mixed);
}

/** Reports a damaged wheel as a finding, so that the others are still inspected. A missing file remains an error. */
async function asDamaged(path: string, thrown: unknown): Promise<Inspection> {
  const stats = await stat(path).catch(() => undefined);
  if (!(thrown instanceof InputError && stats?.isFile())) throw thrown;
  const findings = [{ severity: 'error', code: 'bad-wheel', message: printable(thrown.message) } as const];
  const sha256 = stats.size > MAX_SIZE ? undefined : (await digestFile(path)).sha256;
  return {
    filename: basename(path),
    sha256,
    audit: {
      libraries: [],
      native: [],
      modules: [],
      external: [],
      kernels: [],
      isIncomplete: true,
      findings,
      allowed: [],
    },
  };
}
