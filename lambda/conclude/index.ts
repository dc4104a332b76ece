export { concludeStep as handler } from '../../lib/aws/conclude-step';
