import { Aws } from 'aws-cdk-lib';
import * as codebuild from 'aws-cdk-lib/aws-codebuild';
import * as iam from 'aws-cdk-lib/aws-iam';
import type * as secretsmanager from 'aws-cdk-lib/aws-secretsmanager';
import { TOKEN_PATTERN as TOKEN } from './synth';

/** Any image on any kind of machine. The CDK's own GPU image takes only ECR, and defaults to four GPUs. */
export function buildImage(
  type: codebuild.EnvironmentType,
  imageId: string,
  credentials?: secretsmanager.ISecret,
): codebuild.IBuildImage {
  const { CODEBUILD, SERVICE_ROLE } = codebuild.ImagePullPrincipalType;
  return {
    type,
    imageId,
    defaultComputeType: codebuild.ComputeType.SMALL,
    imagePullPrincipalType: imageId.startsWith('aws/codebuild/') ? CODEBUILD : SERVICE_ROLE,
    secretsManagerCredentials: credentials,
    validate: () => [],
    runScriptBuildspec: (entrypoint) => codebuild.LinuxBuildImage.STANDARD_7_0.runScriptBuildspec(entrypoint),
  };
}

// Any part of the URI may be a token, such as the stack's region, and the repository may hold a `*`.
const ECR_URI = new RegExp(
  String.raw`^(\d{12}|${TOKEN})\.dkr[.-]ecr(?:-fips)?\.([a-z0-9*-]+|${TOKEN})\.(?:amazonaws\.com(?:\.cn)?|on\.aws|${TOKEN})/([^:@]+)`,
);

export const isInEcr = (image: string): boolean => ECR_URI.test(image);

/** Lets `grantee` pull those of `images` that are in ECR. Another account's repository must allow it too. */
export function grantImagePull(grantee: iam.IGrantable, images: readonly string[]): void {
  const repositories = images.flatMap((image) => {
    const [, account, region, name] = ECR_URI.exec(image) ?? [];
    return name ? [`arn:${Aws.PARTITION}:ecr:${region}:${account}:repository/${name}`] : [];
  });
  if (repositories.length === 0) return;
  iam.Grant.addToPrincipal({ grantee, actions: ['ecr:GetAuthorizationToken'], resourceArns: ['*'] });
  iam.Grant.addToPrincipal({
    grantee,
    actions: ['ecr:BatchCheckLayerAvailability', 'ecr:BatchGetImage', 'ecr:GetDownloadUrlForLayer'],
    resourceArns: [...new Set(repositories)],
  });
}
