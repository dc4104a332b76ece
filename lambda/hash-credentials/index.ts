export { hashCredentials as handler } from '../../lib/channel/hash-credentials';
