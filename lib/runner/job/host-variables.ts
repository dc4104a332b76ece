// The few of the runner's own variables that a job may see. Git tokens and other jobs' secrets are never among them.
import type { Variables } from '../environments/environment';
import { passwordsIn, pipSettings } from '../pip-config';
import type { JobContext } from './job';

const ALLOWED = [
  /^(?:HTTPS?|ALL|NO)_PROXY$/i,
  /^(?:SSL_CERT_FILE|REQUESTS_CA_BUNDLE|CURL_CA_BUNDLE|GIT_SSL_CAINFO|AWS_CA_BUNDLE)$/,
  /^UV_(?:INDEX|INDEX_\w+|DEFAULT_INDEX|EXTRA_INDEX_URL|FIND_LINKS|INSECURE_HOST|OFFLINE|HTTP_\w+)$/,
  /^UV_(?:NATIVE_TLS|SYSTEM_CERTS|PYTHON_INSTALL_MIRROR|PYTHON_DOWNLOADS_JSON_URL)$/,
  /^AWS_(?:DEFAULT_)?REGION$/,
  /^CODEBUILD_BUILD_(?:ID|ARN|NUMBER)$/,
];
const SENSITIVE = /^AWS_(?:SECRET_ACCESS_KEY|SESSION_TOKEN|CONTAINER_AUTHORIZATION_TOKEN)$|_RELATIVE_URI$|_PASSWORD$/;

export function hostVariables(job: JobContext): Variables {
  const allowed = pick(job.env, job.task.awsCredentials ? [...ALLOWED, /^AWS_/] : ALLOWED);
  for (const [name, value] of allowed) {
    for (const secret of SENSITIVE.test(name) ? [value] : passwordsIn(value)) job.log.mask(secret);
  }
  const noRole: [string, string][] = job.task.awsCredentials ? [] : [['AWS_EC2_METADATA_DISABLED', 'true']];
  return new Map([...allowed, ...Object.entries(pipSettings(job).env), ...noRole]);
}

export function pick(env: NodeJS.ProcessEnv, names: readonly RegExp[]): [string, string][] {
  return Object.entries(env).flatMap(([name, value]): [string, string][] =>
    value !== undefined && names.some((pattern) => pattern.test(name)) ? [[name, value]] : [],
  );
}
