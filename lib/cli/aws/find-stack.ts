import { CloudFormationClient, DescribeStacksCommand } from '@aws-sdk/client-cloudformation';
import { StackManifest } from '../../aws/manifest';
import { InputError, messageOf } from '../../base/errors';
import { awsClientConfig } from '../../store/aws';
import { failedTo } from './session';

/** The manifest that a `WheelPipeline` puts among the outputs of its stack. */
export async function findManifest(name: string, pipeline: string | undefined, region: string): Promise<StackManifest> {
  const missing = `There is no stack "${name}" in ${region}. Check the name, --region and --profile, or run cdk deploy.`;
  if (name === '') throw new InputError(missing, 'no-such-stack');
  const { Stacks: [stack] = [] } = await new CloudFormationClient(awsClientConfig())
    .send(new DescribeStacksCommand({ StackName: name }))
    .catch((error: unknown) => {
      if (/does not exist|failed to satisfy/.test(messageOf(error))) throw new InputError(missing, 'no-such-stack');
      return failedTo(`read the stack ${name} in ${region}`)(error);
    });

  const pipelines = (stack?.Outputs ?? []).flatMap(({ OutputKey = '', OutputValue = '' }) => {
    const manifest = OutputKey.includes('Manifest') ? parseManifest(OutputValue) : undefined;
    return manifest ? [{ id: OutputKey.slice(0, OutputKey.lastIndexOf('Manifest')), manifest }] : [];
  });
  if (pipelines.length === 0) {
    throw new InputError(`The stack ${name} (${stack?.StackStatus}) has no WheelPipeline among its outputs.`);
  }
  // An output's key is the construct's path without its punctuation.
  const wanted = pipeline?.replace(/[^A-Za-z0-9]/g, '').toLowerCase();
  const [found, another] = pipelines.filter(({ id }) => wanted === undefined || id.toLowerCase() === wanted);
  if (found && !another) return found.manifest;
  const ids = pipelines.map(({ id }) => id).join(', ');
  throw new InputError(`Choose one of the pipelines of the stack ${name} with --pipeline: ${ids}.`);
}

/** The stack's other outputs may be anything. */
function parseManifest(text: string): StackManifest | undefined {
  try {
    return StackManifest.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}
