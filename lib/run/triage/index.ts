export { Comparison } from './compare';
export { constraintLines } from './constraints';
export { addToHistory, withHistory } from './history';
export { chosenPackages, readCommitLog, readLock, strayPackages } from './locks';
export { Change, type Commit, type Lock, type Package, type Replay, type SinceLastPass } from './records';
export { pinsOfResult, repeatedInput, repeatedTask } from './repeat';
export { pinsOf, planReplay } from './replay';
