export { Comparison } from './compare';
export { constraintsFile } from './constraints';
export { addToHistory, withHistory } from './history';
export { ignoreLost, readCommitLog, readLock } from './locks';
export { Change, type Commit, type Lock, type Package, type Replay, type SinceLastPass } from './records';
export { pinsOfResult, repeatedInput, repeatedTask } from './repeat';
export { pinsOf, planReplay } from './replay';
