export { conclude } from './conclude';
export type { RunContext } from './context';
export { forecast, type JobForecast } from './forecast';
export { RunInput } from './input';
export { draftPlan, newRunId, plan } from './plan';
export { listRuns, readPlan, readTask, recordLostTask } from './runs';
export { schedule } from './schedule';
export { loadSummary } from './summarise';
