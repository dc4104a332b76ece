import { existsSync, realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import fc from 'fast-check';

// No test can reach a real account: the credentials are made up, and the endpoint is loopback until a test starts moto.
for (const name of Object.keys(process.env).filter((name) => name.startsWith('AWS_'))) delete process.env[name];
Object.assign(process.env, {
  AWS_ACCESS_KEY_ID: 'testing',
  AWS_SECRET_ACCESS_KEY: 'testing',
  AWS_REGION: 'us-east-1',
  AWS_ENDPOINT_URL: 'http://127.0.0.1:1',
  AWS_EC2_METADATA_DISABLED: 'true',
  AWS_CONFIG_FILE: '/dev/null',
  AWS_SHARED_CREDENTIALS_FILE: '/dev/null',
  AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true',
  CDK_DISABLE_CLI_TELEMETRY: 'true',
  NO_COLOR: '1',
});

// The CDK's own rules take ten seconds of CPU for each synthesis. test/constructs/app.test.ts turns them on.
process.env.CDK_VALIDATION = 'false';

// Node parses these certificates each time that it starts, and only npm needs them, to reach its registry.
process.env.NPM_EXTRA_CA_CERTS = process.env.NODE_EXTRA_CA_CERTS ?? '';
delete process.env.NODE_EXTRA_CA_CERTS;

// A version manager's shim takes ten times as long to start as the Python behind it.
const python = join(__dirname, '..', '..', '.venv', 'bin', 'python');
if (existsSync(python)) {
  process.env.PATH = process.env.PATH?.replace(/[^:]*\/shims:/, (shims) => `${dirname(realpathSync(python))}:${shims}`);
}

fc.configureGlobal({ seed: 1 });
