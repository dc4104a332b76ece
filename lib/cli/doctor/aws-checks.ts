import { DescribeSecretCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { GetParameterCommand, SSMClient } from '@aws-sdk/client-ssm';
import { GetCallerIdentityCommand, STSClient } from '@aws-sdk/client-sts';
import { SignatureV4 } from '@smithy/signature-v4';
import { type Quota, raiseCommand, readQuota } from '../../aws/backend';
import { backendOf } from '../../aws/backends';
import { namedSecrets } from '../../aws/settings';
import { CodedError } from '../../base/errors';
import { driverProblem } from '../../config/instance-types';
import { type Machine, machineOf, PREPARE } from '../../config/machine';
import type { Pipeline } from '../../config/pipeline';
import { awsClientConfig } from '../../store/aws';
import { absentOn, failedTo, findManifest, requireSession } from '../hosts/aws-host';
import type { AwsFlags } from '../hosts/open';
import { type Check, check, type Diagnosis, failed, ok, warning } from './machine-checks';

const BOOTSTRAP_PARAMETER = '/cdk-bootstrap/hnb659fds/version';
const OLDEST_BOOTSTRAP = 6;

/** Checks for the deployed stack, else for the pipeline that is to be deployed, else for one with the defaults. */
export async function checkAws(flags: AwsFlags, pipeline: Pipeline | undefined): Promise<Check[]> {
  let region = '';
  const credentials = await check('credentials', async () => {
    region = await requireSession();
    const { Arn } = await new STSClient(awsClientConfig())
      .send(new GetCallerIdentityCommand())
      .catch(failedTo('sign in'));
    return ok(`${Arn} in ${region}`);
  });
  if (credentials.status === 'failed') return [credentials];

  const checks = [credentials];
  let needs = needsOf(pipeline);
  const { stack } = flags;
  if (stack !== undefined) {
    const look = async (): Promise<Diagnosis> => {
      const manifest = await findManifest(stack, flags.pipeline, region);
      const onBatch = (manifest.instances ?? []).map((machine) => ({ ...machine, backend: 'batch' as const }));
      needs = {
        machines: [...manifest.computes.map((name) => machineOf(name)), ...onBatch],
        secrets: manifest.secrets,
      };
      return ok(manifest.stateMachineArn);
    };
    checks.push(await check(`stack ${stack}`, look));
  }
  const deployed = stack !== undefined && checks.every(({ status }) => status === 'ok');
  // Someone who lacks the permission for a check may still be able to run the pipeline, so this is only a warning.
  const unknown = (message: string): Diagnosis => warning(`Could not check: ${message}`);
  const quotas = quotasOf(needs.machines);
  const types = new Set(needs.machines.flatMap(({ instance }) => instance?.type ?? []));
  const rest = [
    check('bootstrap', () => bootstrap(region, deployed), unknown),
    ...quotas.flatMap(({ name, regions }) =>
      regions ? { name: `${name} in ${region}`, ...offered(regions, region) } : [],
    ),
    ...[...types].map((type) => check(`${type} in ${region}`, () => offerings(type, region), unknown)),
    ...quotas.map((needed) => check(`${needed.name} quota`, () => quota(needed, region), unknown)),
    ...needs.secrets.map((name) => check(`secret ${name}`, () => secret(name, region), unknown)),
  ];
  return [...checks, ...(await Promise.all(rest))];
}

/** Each quota once, for the largest of the machines that count against it. */
function quotasOf(machines: readonly Machine[]): Quota[] {
  const quotas = [machineOf(PREPARE), ...machines].flatMap((machine) => backendOf(machine).quotas(machine));
  return [...new Map(quotas.sort((a, b) => a.needed - b.needed).map((quota) => [quota.code, quota])).values()];
}

function needsOf(pipeline: Pipeline | undefined): { machines: readonly Machine[]; secrets: readonly string[] } {
  if (!pipeline) return { machines: [machineOf('cpu-medium'), machineOf('gpu-small')], secrets: [] };
  const secrets = Object.values(namedSecrets(pipeline)).flat();
  return { machines: pipeline.jobs.map((job) => machineOf(job)), secrets: [...new Set(secrets)] };
}

async function bootstrap(region: string, deployed: boolean): Promise<Diagnosis> {
  const found = await new SSMClient(awsClientConfig())
    .send(new GetParameterCommand({ Name: BOOTSTRAP_PARAMETER }))
    .catch(absentOn('ParameterNotFound'));
  const version = Number(found?.Parameter?.Value ?? 0);
  if (version >= OLDEST_BOOTSTRAP) return ok(`version ${version}`);
  if (found) return failed(`Version ${version} is too old. Run "npx cdk bootstrap" again.`);
  return (deployed ? warning : failed)(
    `${region} has no CDK bootstrap stack with the default qualifier. Run "npx cdk bootstrap".`,
  );
}

function offered(regions: readonly string[], region: string): Diagnosis {
  // Only a warning, since AWS adds regions.
  return regions.includes(region) ? ok('offered') : warning(`It is known to be offered only in ${regions.join(', ')}.`);
}

async function offerings(type: string, region: string): Promise<Diagnosis> {
  const answer = await askEc2(region, {
    Action: 'DescribeInstanceTypeOfferings',
    LocationType: 'availability-zone',
    'Filter.1.Name': 'instance-type',
    'Filter.1.Value.1': type,
  });
  const zones = [...answer.matchAll(/<location>([^<]+)</g)].map(([, zone]) => zone).sort();
  if (zones.length === 0) return failed(`No zone of ${region} offers it. Choose another type or region.`);
  const offer = `offered in ${zones.join(', ')}`;
  const problem = driverProblem(type);
  return problem ? warning(`${problem} It may need a machineImage of your own. It is ${offer}.`) : ok(offer);
}

/** EC2's own client is many times the size of this whole program, and we make one call. */
async function askEc2(region: string, parameters: Record<string, string>): Promise<string> {
  const { AWS_ENDPOINT_URL_EC2: own, AWS_ENDPOINT_URL: common } = process.env;
  const url = new URL(own || common || `https://ec2.${region}.amazonaws.com${region.startsWith('cn-') ? '.cn' : ''}`);
  const { credentials, sha256 } = new STSClient(awsClientConfig()).config;
  const body = `${new URLSearchParams({ ...parameters, Version: '2016-11-15' })}`;
  const { protocol, hostname, host, pathname: path } = url;
  const { method, headers } = await new SignatureV4({ service: 'ec2', region, credentials, sha256 }).sign({
    ...{ method: 'POST', protocol, hostname, path, body },
    headers: { host, 'content-type': 'application/x-www-form-urlencoded' },
  });
  const response = await fetch(url, { method, headers, body, signal: AbortSignal.timeout(30_000) });
  const text = await response.text();
  if (response.ok) return text;
  throw new CodedError('aws', /<Message>([^<]*)/.exec(text)?.[1] ?? `EC2 answered with HTTP ${response.status}.`);
}

async function quota(wanted: Quota, region: string): Promise<Diagnosis> {
  const { unit, needed, optional } = wanted;
  const allowed = (await readQuota(wanted)) ?? 0;
  if (allowed >= needed) return ok(unit === 'builds' ? `${allowed} at a time` : `${allowed} ${unit} at a time`);
  const raise = `Ask for more:\n${raiseCommand(wanted, region)}`;
  if (unit === 'builds') return failed(`The quota is 0, so no such build can start. ${raise}`);
  const lack = `It allows ${allowed} ${unit}, and one machine has ${needed}`;
  return optional ? warning(`${lack}, so jobs will run on demand. ${raise}`) : failed(`${lack}. ${raise}`);
}

async function secret(SecretId: string, stackRegion: string): Promise<Diagnosis> {
  const region = /^arn:[^:]+:secretsmanager:([^:]+):/.exec(SecretId)?.[1] ?? stackRegion;
  const found = await new SecretsManagerClient({ ...awsClientConfig(), region })
    .send(new DescribeSecretCommand({ SecretId }))
    .catch(absentOn('ResourceNotFoundException'));
  if (!found) return failed(`Secrets Manager in ${region} has no such secret. Create it there.`);
  if (found.DeletedDate) return failed('It is scheduled for deletion. Restore it.');
  const hasValue = Object.values(found.VersionIdsToStages ?? {}).some((stages) => stages.includes('AWSCURRENT'));
  return hasValue ? ok('present') : failed('It has no value yet.');
}
