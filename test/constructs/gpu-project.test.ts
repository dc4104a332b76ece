import { Duration } from 'aws-cdk-lib';
import { ComputeType } from 'aws-cdk-lib/aws-codebuild';
import { Secret } from 'aws-cdk-lib/aws-secretsmanager';
import { GpuProject, type GpuProjectProps } from '../../lib';
import { may } from '../support/aws/policies';
import { newStack, resolved } from '../support/aws/synth';
import { run } from '../support/programs';

const PROPS = { image: 'nvcr.io/nvidia/pytorch:25.01-py3', command: 'nvidia-smi' };
const DIGEST = `763104351884.dkr.ecr.us-west-2.amazonaws.com/pytorch@sha256:${'a'.repeat(64)}`;

const stack = newStack();
new GpuProject(stack, 'Plain', PROPS);
new GpuProject(stack, 'Large', { ...PROPS, image: DIGEST, computeType: ComputeType.LARGE });
new GpuProject(stack, 'Curated', { ...PROPS, image: 'aws/codebuild/standard:8.0' });
new GpuProject(stack, 'Script', {
  ...PROPS,
  imageCredentials: new Secret(stack, 'Ngc'),
  command: `echo 'it'"'"'s' "$GREETING"\r\nfalse | cat\r\necho unreached`,
});
const deployed = resolved(stack);
const project = (id: string) => deployed.find('AWS::CodeBuild::Project', id).Properties;

test("runs the user's image on one GPU", () => {
  expect(project('Plain').Environment).toMatchObject({
    Type: 'LINUX_GPU_CONTAINER',
    ComputeType: 'BUILD_GENERAL1_SMALL',
    Image: PROPS.image,
    PrivilegedMode: false,
  });
});

test('pulls from any registry', () => {
  expect(project('Large').Environment).toMatchObject({ ComputeType: 'BUILD_GENERAL1_LARGE', Image: DIGEST });
  const repository = 'arn:aws:ecr:us-west-2:763104351884:repository/pytorch';
  expect(may(deployed, 'LargeRole', 'ecr:BatchGetImage', repository)).toBe(true);
  expect(project('Curated').Environment.ImagePullCredentialsType).toBe('CODEBUILD');
  const { ImagePullCredentialsType, RegistryCredential } = project('Script').Environment;
  expect(ImagePullCredentialsType).toBe('SERVICE_ROLE');
  expect(may(deployed, 'ScriptRole', 'secretsmanager:GetSecretValue', RegistryCredential.Credential)).toBe(true);
});

test('the command runs as written, and stops at its first failure', async () => {
  const [command] = JSON.parse(project('Script').Source.BuildSpec).phases.build.commands;
  const ended = await run('sh', ['-c', command], { env: { GREETING: 'a GPU' } });
  expect(ended).toMatchObject({ code: 1, stdout: "it's a GPU\n" });
});

test.each<[string, Partial<GpuProjectProps>]>([
  ['Choose SMALL (one GPU) or LARGE (four)', { computeType: ComputeType.MEDIUM }],
  ['25600 characters', { command: 'x'.repeat(30_000) }],
  ['command is empty', { command: ' ' }],
  ['Choose a name without CODEBUILD_', { environmentVariables: { CODEBUILD_PROJECT: { value: 'x' } } }],
  ['from 5 to 2160', { timeout: Duration.minutes(4) }],
  ['Give vpc as well', { vpcSubnets: {} }],
])('refuses at synth: %s', (message, props) => {
  expect(() => new GpuProject(newStack(), 'Project', { ...PROPS, ...props })).toThrow(message);
});
