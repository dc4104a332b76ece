export { cudaArchVariables } from './cuda-archs';
export { GPUS, type Gpu } from './gpus';
export { acceptWheels, type Expectations, inspectWheel, type RecordedFile, readWheelRecord } from './inspect';
export { normalizeProject, parseWheelFilename, type WheelFilename } from './names';
export { builtFor, gpuRefusal, runsOn, type Support } from './runs-on';
export { isOvertaken, isStampedBefore, type Stamp, stampVersion, stampWheel } from './stamp';
export { compareVersions, isPrerelease } from './version';
export { AuditSummary, Finding, WheelInfo } from './wheel-info';
