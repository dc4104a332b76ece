import { type Duration, Token, Validations } from 'aws-cdk-lib';
import * as codebuild from 'aws-cdk-lib/aws-codebuild';
import type * as ec2 from 'aws-cdk-lib/aws-ec2';
import type * as iam from 'aws-cdk-lib/aws-iam';
import type * as kms from 'aws-cdk-lib/aws-kms';
import type * as secretsmanager from 'aws-cdk-lib/aws-secretsmanager';
import type { Construct } from 'constructs';
import { MAX_BUILD_MINUTES } from '../aws/limits';
import { shellWord } from '../base/text';
import { buildImage, grantImagePull, isInEcr } from './build-image';
import { checkNetwork } from './network';
import { acknowledgeOwnWildcards, acknowledgeProject, failSynth, warnOfRegion } from './synth';

const MAX_BUILDSPEC = 25_600;
const SHELL = '$(command -v bash >/dev/null && echo bash -o pipefail || echo sh) -eu';

/** Properties of a `GpuProject`. */
export interface GpuProjectProps {
  /** The image that the build runs in, such as `nvcr.io/nvidia/pytorch:25.01-py3`. One in ECR is granted from its URI. */
  readonly image: string;

  /** A shell script. It runs under `bash -euo pipefail`, or `sh -eu` where the image has no bash. */
  readonly command: string;

  /**
   * `SMALL` has one A10G. `LARGE` has four GPUs: AWS documents V100s, but users have reported A10Gs, so assume neither.
   *
   * @default codebuild.ComputeType.SMALL
   */
  readonly computeType?: codebuild.ComputeType;

  /**
   * Logs in to the image's registry: JSON with `username` and `password`.
   *
   * @default - no login
   */
  readonly imageCredentials?: secretsmanager.ISecret;

  /**
   * What the command's working folder holds.
   *
   * @default - an empty folder
   */
  readonly source?: codebuild.ISource;

  /**
   * The command's variables.
   *
   * @default - only those that CodeBuild sets
   */
  readonly environmentVariables?: Record<string, codebuild.BuildEnvironmentVariable>;

  /**
   * From 5 minutes to 36 hours.
   *
   * @default Duration.hours(1)
   */
  readonly timeout?: Duration;

  /**
   * The role of the build.
   *
   * @default - a new role
   */
  readonly role?: iam.IRole;

  /**
   * Where the build's log goes.
   *
   * @default - the log group `/aws/codebuild/<project name>`, kept for ever
   */
  readonly logging?: codebuild.LoggingOptions;

  /**
   * Encrypts what CodeBuild stores for the build.
   *
   * @default - a key that AWS manages
   */
  readonly encryptionKey?: kms.IKey;

  /**
   * The VPC that the build runs in.
   *
   * @default - none: the build reaches the internet directly
   */
  readonly vpc?: ec2.IVpc;

  /**
   * Where in `vpc` the build runs. Public subnets are refused.
   *
   * @default - the private subnets with egress
   */
  readonly vpcSubnets?: ec2.SubnetSelection;

  /**
   * The security groups of the build in `vpc`.
   *
   * @default - a new one that allows all outbound traffic
   */
  readonly securityGroups?: ec2.ISecurityGroup[];
}

/**
 * A CodeBuild project that runs one command in your image on a GPU machine.
 *
 * It stands alone, and is a `codebuild.Project` in every other way.
 */
export class GpuProject extends codebuild.Project {
  constructor(scope: Construct, id: string, props: GpuProjectProps) {
    const { image, command, computeType = codebuild.ComputeType.SMALL, imageCredentials, vpcSubnets, ...rest } = props;
    const commands = [`${SHELL} -c ${shellWord(command.replaceAll('\r\n', '\n'))}`];
    const buildSpec = { version: '0.2', phases: { build: { commands } } };
    checkNetwork(scope, props);
    super(scope, id, {
      ...rest,
      subnetSelection: vpcSubnets,
      buildSpec: codebuild.BuildSpec.fromObject(buildSpec),
      environment: {
        buildImage: buildImage(codebuild.EnvironmentType.LINUX_GPU_CONTAINER, image, imageCredentials),
        computeType,
      },
      grantReportGroupPermissions: false,
    });

    checkProps(this, props, JSON.stringify(buildSpec, null, 2).length);
    warnOfRegion(this, computeType === codebuild.ComputeType.LARGE ? 'gpu-large' : 'gpu-small');
    grantImagePull(this, [image]);
    acknowledgeProject(this);
    acknowledgeOwnWildcards(this, isInEcr(image));
    Validations.of(this).acknowledge({ id: 'AwsSolutions-CB5', reason: "Running the user's image is its purpose." });
  }
}

/** CodeBuild would refuse each of these only when the stack is deployed. */
function checkProps(project: GpuProject, props: GpuProjectProps, buildSpecLength: number): void {
  const { SMALL, LARGE } = codebuild.ComputeType;
  if (![undefined, SMALL, LARGE].includes(props.computeType)) {
    failSynth(project, `There is no GPU machine ${props.computeType}. Choose SMALL (one GPU) or LARGE (four).`);
  }
  if (props.command.trim() === '') failSynth(project, 'command is empty. Give a shell script, such as nvidia-smi.');
  if (buildSpecLength > MAX_BUILDSPEC) {
    failSynth(
      project,
      `command does not fit a buildspec's ${MAX_BUILDSPEC} characters. Run a script from source instead.`,
    );
  }
  const reserved = Object.keys(props.environmentVariables ?? {}).find((name) => name.startsWith('CODEBUILD_'));
  if (reserved) failSynth(project, `CodeBuild refuses the variable ${reserved}. Choose a name without CODEBUILD_.`);
  const minutes = props.timeout?.toMinutes({ integral: false }) ?? 60;
  if (!Token.isUnresolved(minutes) && (minutes < 5 || minutes > MAX_BUILD_MINUTES)) {
    failSynth(project, `timeout is ${minutes} minutes. CodeBuild takes from 5 to ${MAX_BUILD_MINUTES}.`);
  }
}
