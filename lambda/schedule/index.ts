export { scheduleStep as handler } from '../../lib/engine/aws/schedule-step';
