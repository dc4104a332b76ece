export { nextStep as handler } from '../../lib/aws/next-step';
