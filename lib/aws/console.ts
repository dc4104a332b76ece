export { buildLink } from '../base/aws-console';
