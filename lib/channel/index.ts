export { Channel } from './channel';
export { type DatedFolder, readDatedFolder } from './dated-folder';
export { indexNameProblem } from './index-name';
export { indexUrlOf, isBucketUrl, privateIndexAdvice } from './index-url';
export type { ListedWheel } from './list';
export type { PruneOptions, PruneReport } from './prune';
export { asBuilt, Provenance, Release, ReleasedWheel, type ReleaseRequest } from './release';
export type { Progress, PublishOptions } from './transfers';
export type { VerifyReport } from './verify';
