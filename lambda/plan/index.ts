export { planStep as handler } from '../../lib/engine/aws/plan-step';
