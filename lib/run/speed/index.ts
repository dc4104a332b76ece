export { Gates, judgeAgain } from './gates';
export { withSpeedHistory } from './history';
export { changeInPercent, describeSlowdown, judgeSpeed, slowdownOf, slowest } from './judge';
export type { Benchmark, Gate, Speed } from './records';
