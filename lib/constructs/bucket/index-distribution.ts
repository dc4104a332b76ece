import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { CustomResource, Duration, Validations } from 'aws-cdk-lib';
import * as cloudfront from 'aws-cdk-lib/aws-cloudfront';
import { OriginGroup, S3BucketOrigin } from 'aws-cdk-lib/aws-cloudfront-origins';
import type * as s3 from 'aws-cdk-lib/aws-s3';
import * as secretsmanager from 'aws-cdk-lib/aws-secretsmanager';
import { Construct } from 'constructs';
import { JSON_FOLDER } from '../../channel/layout';
import { createBundledFunction } from '../bundled-function';
import { type LogSettings, PipelineLogGroup } from '../encryption';
import { failSynth } from '../synth';
import { type CloudFrontOptions, IndexAccess } from '../wheel-bucket-props';

/** CloudFront in front of a private bucket. It serves the pages and wheels, and nothing else that the bucket holds. */
export class IndexDistribution extends Construct {
  readonly distribution: cloudfront.Distribution;
  readonly credentials?: secretsmanager.ISecret;
  readonly indexUrl: string;

  constructor(scope: Construct, id: string, bucket: s3.IBucket, options: CloudFrontOptions, logs: LogSettings) {
    super(scope, id);
    const { access, domainName, certificate, webAclId, logBucket } = options;
    checkOptions(this, options);
    const auth = access === IndexAccess.PUBLIC ? undefined : new BasicAuth(this, 'BasicAuth', options, logs);
    this.credentials = auth?.credentials;
    const gate = this.createGate(auth?.sha256 ?? 'public');

    const originAccessControl = new cloudfront.S3OriginAccessControl(this, 'OriginAccess');
    // With the right to list, a missing project is 404, which uv passes over; 403 would end its whole install.
    const originAccessLevels = [cloudfront.AccessLevel.READ, cloudfront.AccessLevel.LIST];
    const originAt = (originPath?: string): cloudfront.IOrigin =>
      S3BucketOrigin.withOriginAccessControl(bucket, { originAccessControl, originAccessLevels, originPath });
    const channel = originAt();
    const behavior: cloudfront.AddBehaviorOptions = {
      // A redirect would let a password that was sent in the clear go unnoticed.
      viewerProtocolPolicy: cloudfront.ViewerProtocolPolicy.HTTPS_ONLY,
      cachePolicy: this.createCachePolicy(),
      functionAssociations: [{ eventType: cloudfront.FunctionEventType.VIEWER_REQUEST, function: gate }],
    };
    const pages = new OriginGroup({
      primaryOrigin: originAt(`/${JSON_FOLDER}`),
      fallbackOrigin: channel,
      fallbackStatusCodes: [404],
    });

    // Do not change this construct id: deployed indexes would get a new URL.
    this.distribution = new cloudfront.Distribution(this, 'Distribution', {
      defaultBehavior: { ...behavior, origin: pages },
      additionalBehaviors: { '*.whl*': { ...behavior, origin: channel } },
      defaultRootObject: 'index.html',
      // A cached 404 would hide a project's first release.
      errorResponses: [403, 404].map((httpStatus) => ({ httpStatus, ttl: Duration.seconds(0) })),
      domainNames: domainName === undefined ? undefined : [domainName],
      certificate,
      webAclId,
      logBucket,
      logFilePrefix: logBucket && `${this.node.path}/`,
    });
    this.indexUrl = `https://${domainName ?? this.distribution.distributionDomainName}/simple/`;
    acknowledge(this.distribution, options);
  }

  /** Each object's own Cache-Control decides. The managed policies keep even a `no-cache` page for a while. */
  private createCachePolicy(): cloudfront.CachePolicy {
    return new cloudfront.CachePolicy(this, 'CachePolicy', {
      minTtl: Duration.seconds(0),
      defaultTtl: Duration.seconds(0),
      maxTtl: Duration.days(365),
      enableAcceptEncodingGzip: true,
    });
  }

  private createGate(access: string): cloudfront.Function {
    const code = readFileSync(join(__dirname, 'viewer-request.js'), 'utf8').replace('<access>', () => access);
    // New code takes effect before a change to the distribution does. So code that needs such a change needs a new id.
    return new cloudfront.Function(this, 'Gate', {
      runtime: cloudfront.FunctionRuntime.JS_2_0,
      code: cloudfront.FunctionCode.fromInline(code),
    });
  }
}

function checkOptions(scope: Construct, options: CloudFrontOptions): void {
  const { access, credentials, credentialsRevision, domainName, certificate } = options;
  if (access === IndexAccess.PUBLIC && (credentials || credentialsRevision !== undefined)) {
    failSynth(scope, 'a public index asks for no credentials. Leave them out, or use IndexAccess.BASIC_AUTH.');
  }
  if ((domainName === undefined) !== (certificate === undefined)) {
    failSynth(scope, 'domainName and certificate need each other. Give both or neither.');
  }
}

function acknowledge(distribution: Construct, { certificate, webAclId, logBucket }: CloudFrontOptions): void {
  const reasons = {
    '@aws-cdk/aws-cloudfront-origins:listBucketSecurityRisk':
      'A root object is set, and the viewer-request function lets only pages and wheels through.',
    'AwsSolutions-CFR1': 'A package index has no audience to restrict by country.',
    'AwsSolutions-CFR2': !webAclId && 'Only static files are served; set webAclId to add a firewall.',
    'AwsSolutions-CFR3': !logBucket && 'Access logs need a bucket of their own; set logBucket to have them.',
    'AwsSolutions-CFR4':
      !certificate && "CloudFront's own certificate has a fixed TLS policy; set certificate for TLS 1.2.",
  };
  for (const [id, reason] of Object.entries(reasons)) {
    if (reason) Validations.of(distribution).acknowledge({ id, reason });
  }
}

/** A login in Secrets Manager, and its hash. The hash is made during deployment, so no template holds either. */
class BasicAuth extends Construct {
  readonly credentials: secretsmanager.ISecret;
  readonly sha256: string;

  constructor(
    scope: Construct,
    id: string,
    { credentials, credentialsRevision }: CloudFrontOptions,
    logs: LogSettings,
  ) {
    super(scope, id);
    this.credentials = credentials ?? this.generateCredentials();
    const hasher = createBundledFunction(this, 'Hasher', {
      bundle: 'hash-credentials',
      description: "Hashes a wheel index's login for CloudFront",
      timeout: Duration.minutes(1),
      memorySize: 256,
      logGroup: new PipelineLogGroup(this, 'Logs', logs),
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
