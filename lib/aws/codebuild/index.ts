import type { Backend } from '../backend';
import { quotasOf } from './availability';
import { buildLog } from './build-log';
import { stopLeftoverBuilds } from './leftover-builds';
import { explainLostBuild } from './lost-build';
import { buildOrder } from './order';

export const codeBuild: Backend = {
  order: buildOrder,
  explainLoss: explainLostBuild,
  stopLeftovers: stopLeftoverBuilds,
  liveLog: buildLog,
  quotas: quotasOf,
};
