import { DescribeSecretCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import {
  GetAWSDefaultServiceQuotaCommand,
  GetServiceQuotaCommand,
  ServiceQuotasClient,
} from '@aws-sdk/client-service-quotas';
import { GetParameterCommand, SSMClient } from '@aws-sdk/client-ssm';
import { GetCallerIdentityCommand, STSClient } from '@aws-sdk/client-sts';
import type { Quota } from '../../aws/backend';
import { backendOf } from '../../aws/backends';
import { namedSecrets } from '../../aws/named-secrets';
import { machineOf, PREPARE } from '../../config';
import type { Pipeline } from '../../config/pipeline';
import { awsClientConfig } from '../../store/aws';
import { findManifest } from '../aws/find-stack';
import { absentOn, failedTo, requireSession } from '../aws/session';
import type { AwsFlags } from '../hosts/open';
import { type Check, check, type Finding, failed, ok, warning } from './checks';

const BOOTSTRAP_PARAMETER = '/cdk-bootstrap/hnb659fds/version';
const OLDEST_BOOTSTRAP = 6;

interface Needs {
  readonly computes: readonly string[];
  readonly secrets: readonly string[];
}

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
    const look = async (): Promise<Finding> => {
      const manifest = await findManifest(stack, flags.pipeline, region);
      needs = manifest;
      return ok(manifest.stateMachineArn);
    };
    checks.push(await check(`stack ${stack}`, look));
  }
  const deployed = stack !== undefined && checks.every(({ status }) => status === 'ok');
  // Whoever may not look is not thereby kept from running.
  const unknown = (message: string): Finding => warning(`Could not check: ${message}`);
  const quotas = quotasOf(needs.computes);
  const rest = [
    check('bootstrap', () => bootstrap(region, deployed), unknown),
    ...quotas.flatMap(({ name, regions }) =>
      regions ? { name: `${name} in ${region}`, ...offered(regions, region) } : [],
    ),
    ...quotas.map((needed) => check(`${needed.name} quota`, () => quota(needed, region), unknown)),
    ...needs.secrets.map((name) => check(`secret ${name}`, () => secret(name, region), unknown)),
  ];
  return [...checks, ...(await Promise.all(rest))];
}

/** Each quota once, though several machines may count against it. */
function quotasOf(computes: readonly string[]): Quota[] {
  const machines = [PREPARE, ...computes].map((compute) => machineOf(compute));
  const quotas = machines.flatMap((machine) => backendOf(machine).quotas(machine));
  return [...new Map(quotas.map((quota) => [quota.code, quota])).values()];
}

function needsOf(pipeline: Pipeline | undefined): Needs {
  if (!pipeline) return { computes: ['cpu-medium', 'gpu-small'], secrets: [] };
  const secrets = Object.values(namedSecrets(pipeline)).flat();
  return { computes: pipeline.jobs.map(({ compute }) => compute), secrets: [...new Set(secrets)] };
}

async function bootstrap(region: string, deployed: boolean): Promise<Finding> {
  const found = await new SSMClient(awsClientConfig())
    .send(new GetParameterCommand({ Name: BOOTSTRAP_PARAMETER }))
    .catch(absentOn('ParameterNotFound'));
  const version = Number(found?.Parameter?.Value ?? 0);
  if (version >= OLDEST_BOOTSTRAP) return ok(`version ${version}`);
  if (found) return failed(`Version ${version} is too old. Run "npx cdk bootstrap" again.`);
  return (deployed ? warning : failed)(`${region} has none with the default qualifier. Run "npx cdk bootstrap".`);
}

function offered(regions: readonly string[], region: string): Finding {
  // Only a warning, since AWS adds regions.
  return regions.includes(region) ? ok('offered') : warning(`It is known to be offered only in ${regions.join(', ')}.`);
}

async function quota({ service, code }: Quota, region: string): Promise<Finding> {
  const client = new ServiceQuotasClient(awsClientConfig());
  const request = { ServiceCode: service, QuotaCode: code };
  // A quota that was never changed may have no value of the account's own.
  const { Quota: found } =
    (await client.send(new GetServiceQuotaCommand(request)).catch(absentOn('NoSuchResourceException'))) ??
    (await client.send(new GetAWSDefaultServiceQuotaCommand(request)));
  if (found?.Value) return ok(`${found.Value} at a time`);
  const raise = `aws service-quotas request-service-quota-increase --region ${region} --service-code ${service} --quota-code ${code} --desired-value 2`;
  return failed(`It is 0, so no such build can start. Ask for more:\n${raise}`);
}

async function secret(SecretId: string, stackRegion: string): Promise<Finding> {
  const region = /^arn:[^:]+:secretsmanager:([^:]+):/.exec(SecretId)?.[1] ?? stackRegion;
  const found = await new SecretsManagerClient({ ...awsClientConfig(), region })
    .send(new DescribeSecretCommand({ SecretId }))
    .catch(absentOn('ResourceNotFoundException'));
  if (!found) return failed(`Secrets Manager in ${region} has no such secret. Create it there.`);
  if (found.DeletedDate) return failed('It is scheduled for deletion. Restore it.');
  const hasValue = Object.values(found.VersionIdsToStages ?? {}).some((stages) => stages.includes('AWSCURRENT'));
  return hasValue ? ok('present') : failed('It has no value yet.');
}
