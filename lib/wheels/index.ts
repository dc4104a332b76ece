export { inspectWheel, type RecordedFile, readWheelRecord } from './inspect';
export { normalizeProject, parseWheelFilename, type WheelFilename } from './names';
export { isOvertaken, isStampedBefore, type Stamp, stampVersion, stampWheel } from './stamp';
export { compareVersions, isPrerelease } from './version';
export { WheelInfo } from './wheel-info';
