export { holdsBlob, WORK_LIFETIME } from './blobs';
export { buildKeyOf } from './build-key';
export { findPublished, gapsOfFrom, requireInstaller, wheelsStandingIn } from './from';
export { hostFilesOf } from './host-files';
export { keysOf } from './keys';
export { type Found, Reuse } from './reuse';
export type { UnkeyedTask } from './subject';
