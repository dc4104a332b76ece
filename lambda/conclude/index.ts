export { concludeStep as handler } from '../../lib/engine/aws/conclude-step';
