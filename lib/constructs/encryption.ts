// What it takes to put logs, a state machine and disks under a KMS key. The CDK sets the key, and grants too little.

import { ArnFormat, type RemovalPolicy, Stack } from 'aws-cdk-lib';
import * as iam from 'aws-cdk-lib/aws-iam';
import type * as kms from 'aws-cdk-lib/aws-kms';
import * as logs from 'aws-cdk-lib/aws-logs';
import * as sfn from 'aws-cdk-lib/aws-stepfunctions';
import type { Construct } from 'constructs';

const KEY_ACTIONS = ['kms:Encrypt', 'kms:Decrypt', 'kms:ReEncrypt*', 'kms:GenerateDataKey*', 'kms:DescribeKey'];

export interface LogSettings {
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

/** Step Functions decrypts an execution with the rights of whoever asks for it. */
export function grantReadExecutions(grantee: iam.IGrantable, key: kms.IKey | undefined, region: string): void {
  if (!key) return;
  const conditions = { StringEquals: { 'kms:ViaService': `states.${region}.amazonaws.com` } };
  iam.Grant.addToPrincipal({ grantee, actions: ['kms:Decrypt'], resourceArns: [key.keyArn], conditions });
}

/** A state machine that can be encrypted with a KMS key, and whose grants on executions then cover that key. */
export class PipelineStateMachine extends sfn.StateMachine {
  private readonly key?: kms.IKey;

  constructor(scope: Construct, id: string, props: sfn.StateMachineProps, key: kms.IKey | undefined) {
    super(scope, id, props);
    this.key = key;
    if (!key) return;
    // The CDK's own prop works only for a machine that has a name, and a name would replace a deployed one.
    const resource = this.node.defaultChild as sfn.CfnStateMachine;
    resource.encryptionConfiguration = { type: 'CUSTOMER_MANAGED_KMS_KEY', kmsKeyId: key.keyArn };
    // The machine depends on this policy, which so cannot name it.
    const arnFormat = ArnFormat.COLON_RESOURCE_NAME;
    const anyMachine = this.stack.formatArn({
      service: 'states',
      resource: 'stateMachine',
      resourceName: '*',
      arnFormat,
    });
    iam.Grant.addToPrincipal({
      grantee: this,
      actions: ['kms:Decrypt', 'kms:GenerateDataKey'],
      resourceArns: [key.keyArn],
      conditions: { ArnLike: { 'kms:EncryptionContext:aws:states:stateMachineArn': anyMachine } },
    });
  }

  override grantExecution(grantee: iam.IGrantable, ...actions: string[]): iam.Grant {
    grantReadExecutions(grantee, this.key, this.stack.region);
    return super.grantExecution(grantee, ...actions);
  }
}

/**
 * Batch starts machines through the roles of other services, which must be able to encrypt their disks. A new account
 * lacks those roles, and a key's policy cannot name a missing principal, so a condition names them.
 */
export function allowDisks(scope: Construct, key: kms.IKey): void {
  const roles = ['autoscaling', 'batch', 'ec2fleet', 'spot'].map((service) => {
    const resourceName = `aws-service-role/${service}.amazonaws.com/*`;
    return Stack.of(scope).formatArn({ service: 'iam', region: '', resource: 'role', resourceName });
  });
  const allow = (actions: string[], more?: object): unknown =>
    key.addToResourcePolicy(
      new iam.PolicyStatement({
        principals: [new iam.AnyPrincipal()],
        actions,
        resources: ['*'],
        conditions: { ArnLike: { 'aws:PrincipalArn': roles }, ...more },
      }),
    );
  allow(KEY_ACTIONS);
  allow(['kms:CreateGrant'], { Bool: { 'kms:GrantIsForAWSResource': 'true' } });
}
