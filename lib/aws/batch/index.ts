import type { Backend } from '../backend';
import { jobLog } from './job-log';
import { stopLeftoverJobs } from './leftover-jobs';
import { explainLostJob, refuseWithoutQuota } from './lost-job';
import { jobOrder } from './order';
import { quotasOf } from './quotas';

export const batch: Backend = {
  refusal: refuseWithoutQuota,
  order: jobOrder,
  explainLoss: explainLostJob,
  stopLeftovers: stopLeftoverJobs,
  liveLog: jobLog,
  quotas: quotasOf,
};
