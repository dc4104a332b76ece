export { Gates, judgeAgain } from './gates';
export { withSpeedHistory } from './history';
export { changeInPercent, describeSlowdown, judgeSpeed, slowdownOf, slowest } from './judge';
export { finderIn, ownName } from './names';
export type { Benchmark, Gate, Speed } from './records';
