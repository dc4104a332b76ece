export { scheduleStep as handler } from '../../lib/aws/schedule-step';
