import { CodedError } from '../base/errors';
import type { Machine } from '../config/machine';
import type { Backend } from './backend';
import { batch } from './batch';
import { codeBuild } from './codebuild';
import type { BackendName } from './settings';

export const BACKENDS: Readonly<Record<BackendName, Backend>> = { codebuild: codeBuild, batch };

export function backendOf({ backend, name }: Machine): Backend {
  if (backend === 'local') throw new CodedError('environment', `The machine ${name} is a local one, not one of AWS.`);
  return BACKENDS[backend];
}
