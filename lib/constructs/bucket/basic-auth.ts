import { CustomResource, Duration, Validations } from 'aws-cdk-lib';
import * as logs from 'aws-cdk-lib/aws-logs';
import * as secretsmanager from 'aws-cdk-lib/aws-secretsmanager';
import { Construct } from 'constructs';
import { createBundledFunction } from '../bundled-function';
import type { CloudFrontOptions } from '../wheel-bucket-props';

/** A login in Secrets Manager, and its hash. The hash is made during deployment, so no template holds either. */
export class BasicAuth extends Construct {
  readonly credentials: secretsmanager.ISecret;
  readonly sha256: string;

  constructor(scope: Construct, id: string, { credentials, credentialsRevision }: CloudFrontOptions) {
    super(scope, id);
    this.credentials = credentials ?? this.generateCredentials();
    const hasher = createBundledFunction(this, 'Hasher', {
      bundle: 'hash-credentials',
      description: "Hashes a wheel index's login for CloudFront",
      timeout: Duration.minutes(1),
      memorySize: 256,
      logGroup: new logs.LogGroup(this, 'Logs', { retention: logs.RetentionDays.ONE_MONTH }),
    });
    const hash = new CustomResource(this, 'Hash', {
      resourceType: 'Custom::CredentialsHash',
      serviceToken: hasher.functionArn,
      serviceTimeout: Duration.minutes(5),
      properties: {
        SecretId: this.credentials.secretFullArn ?? this.credentials.secretName,
        Revision: credentialsRevision,
      },
    });
    this.credentials.grantRead(hasher).applyBefore(hash);
    this.sha256 = hash.getAttString('Sha256');
  }

  private generateCredentials(): secretsmanager.Secret {
    // Do not change this construct id: deployed stacks would get a new password.
    const secret = new secretsmanager.Secret(this, 'Credentials', {
      description: `The login of the wheel index ${this.node.path}`,
      generateSecretString: {
        secretStringTemplate: JSON.stringify({ username: 'wheels' }),
        generateStringKey: 'password',
        passwordLength: 40,
        // So that it needs no escaping in a URL or a netrc file.
        excludePunctuation: true,
      },
    });
    Validations.of(secret).acknowledge({
      id: 'AwsSolutions-SMG4',
      reason: 'Readers keep copies of this password, so a change on a schedule would lock them out.',
    });
    return secret;
  }
}
