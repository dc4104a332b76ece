export { scheduleStep as handler } from '../../lib/aws/next-step';
