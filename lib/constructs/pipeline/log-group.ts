import { ArnFormat, type RemovalPolicy, Stack } from 'aws-cdk-lib';
import * as iam from 'aws-cdk-lib/aws-iam';
import type * as kms from 'aws-cdk-lib/aws-kms';
import * as logs from 'aws-cdk-lib/aws-logs';
import type { Construct } from 'constructs';

const KEY_ACTIONS = ['kms:Encrypt', 'kms:Decrypt', 'kms:ReEncrypt*', 'kms:GenerateDataKey*', 'kms:DescribeKey'];

interface LogSettings {
  readonly encryptionKey?: kms.IKey;
  readonly logRetention?: logs.RetentionDays;
  readonly removalPolicy?: RemovalPolicy;
}

/**
 * A log group that can be encrypted with a KMS key. Both CloudWatch Logs and each reader or writer need the right to
 * use the key, and the CDK grants it to neither.
 */
export class PipelineLogGroup extends logs.LogGroup {
  private readonly key?: kms.IKey;
  private readonly service = `logs.${Stack.of(this).region}.amazonaws.com`;

  constructor(scope: Construct, id: string, settings: LogSettings) {
    const { encryptionKey, logRetention = logs.RetentionDays.ONE_MONTH, removalPolicy } = settings;
    super(scope, id, { encryptionKey, retention: logRetention, removalPolicy });
    this.key = encryptionKey;
    const arnFormat = ArnFormat.COLON_RESOURCE_NAME;
    // The group cannot be made until the key allows it, so the key's policy cannot name the group.
    const anyGroup = Stack.of(this).formatArn({ service: 'logs', resource: 'log-group', resourceName: '*', arnFormat });
    encryptionKey?.addToResourcePolicy(
      new iam.PolicyStatement({
        principals: [new iam.ServicePrincipal(this.service)],
        actions: KEY_ACTIONS,
        resources: ['*'],
        conditions: { ArnLike: { 'kms:EncryptionContext:aws:logs:arn': anyGroup } },
      }),
    );
  }

  override grantRead(grantee: iam.IGrantable): iam.Grant {
    this.grantKey(grantee, ['kms:Decrypt']);
    return super.grantRead(grantee);
  }

  override grantWrite(grantee: iam.IGrantable): iam.Grant {
    this.grantKey(grantee, KEY_ACTIONS);
    return super.grantWrite(grantee);
  }

  private grantKey(grantee: iam.IGrantable, actions: string[]): void {
    if (!this.key) return;
    const conditions = { StringEquals: { 'kms:ViaService': this.service } };
    iam.Grant.addToPrincipal({ grantee, actions, resourceArns: [this.key.keyArn], conditions });
  }
}
