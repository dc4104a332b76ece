import type { Channel } from '../../lib/channel/channel';
import type { WheelEvidence } from '../../lib/channel/records/evidence';
import { day, release, TESTED } from './support';

const used = { imported: true, loaded: [], neverLoaded: [] };
const A10G: WheelEvidence = {
  job: 'unit',
  gpu: { model: 'NVIDIA A10G', capability: '8.6', driver: '580.65.06' },
  use: used,
};
const H100: WheelEvidence = {
  job: 'hopper',
  gpu: { model: 'NVIDIA H100', capability: '9.0', driver: '570.86.15' },
  use: used,
};

const VARIANTS = {
  cu118: { audit: { kernels: [['sm_70 sm_75 sm_80']], driverCuda: '11.0' }, evidence: [A10G] },
  cu126: {
    audit: { kernels: [['sm_70 sm_75 sm_80 sm_90 compute_90']], driverCuda: '12.0', jitCuda: '12.6' },
    evidence: [A10G, H100],
  },
  cu130: { audit: { kernels: [['sm_75 sm_80 sm_90 sm_100 sm_120']], driverCuda: '13.0' }, evidence: [A10G] },
};

/** A channel as a team with three CUDA builds would have it, in which the second of three releases is yanked. */
export async function fillShowcase(channel: Channel) {
  for (const [nth, version] of ['2.3.0', '2.4.0', '2.4.1'].entries()) {
    const wheels = Object.entries(VARIANTS).flatMap(([index, facts]) =>
      ['cp311', 'cp312', 'cp313'].map((python) => ({
        ...{ name: 'fastattn', version: `${version}+${index}`, index, ...facts },
        tag: `${python}-${python}-manylinux_2_28_x86_64`,
      })),
    );
    const tools = { name: 'fastattn-tools', version, requiresPython: '>=3.10', evidence: [A10G] };
    const commits = { core: `${nth}c41d7e90b`.padEnd(40, 'a') };
    const provenance = { ...TESTED, commits, tests: [{ job: 'unit' }, { job: 'hopper' }] };
    await release(channel, `2026010${nth + 1}-020000-4f1c9${nth}`, [...wheels, tools], {
      at: day(nth + 1),
      provenance,
    });
  }
  await channel.yank(['fastattn==2.4.0'], { reason: 'Wrong gradients in bfloat16' });
}
