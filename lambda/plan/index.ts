export { planStep as handler } from '../../lib/aws/plan-step';
