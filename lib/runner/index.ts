export { performTask, runTask, type TaskOptions } from './task';
