import { Duration, Token, Tokenization } from 'aws-cdk-lib';
import * as events from 'aws-cdk-lib/aws-events';
import * as targets from 'aws-cdk-lib/aws-events-targets';
import type * as lambda from 'aws-cdk-lib/aws-lambda';
import * as logs from 'aws-cdk-lib/aws-logs';
import type * as s3 from 'aws-cdk-lib/aws-s3';
import { Construct } from 'constructs';
import { acknowledgeWildcards } from '../acknowledge';
import { createBundledFunction } from '../bundled-function';
import { failSynth } from '../fail-synth';
import { grantChannel, PRUNE } from './grants';

/** Runs `gpu-wheels prune` once a day. It takes links off the pages before their files, which no lifecycle rule can. */
export class Expiry extends Construct {
  readonly handler: lambda.Function;

  constructor(scope: Construct, id: string, bucket: s3.IBucket, expireAfter: Duration, keepBuilds = 1) {
    super(scope, id);
    const days = expireAfter.toDays({ integral: false });
    if (!Token.isUnresolved(days) && days < 1) {
      failSynth(
        scope,
        `expireAfter must be a day or more, since pruning is daily; got ${expireAfter.toHumanString()}.`,
      );
    }
    if (!Token.isUnresolved(keepBuilds) && !(Number.isInteger(keepBuilds) && keepBuilds >= 1)) {
      failSynth(scope, `keepBuilds must be a whole number, 1 or more; got ${keepBuilds}.`);
    }
    this.handler = createBundledFunction(this, 'Prune', {
      bundle: 'prune',
      description: 'Deletes the expired builds of a wheel index',
      timeout: Duration.minutes(15),
      memorySize: 1024,
      logGroup: new logs.LogGroup(this, 'Logs', { retention: logs.RetentionDays.ONE_MONTH }),
      environment: {
        GPU_WHEELS_CHANNEL: bucket.s3UrlForObject(),
        GPU_WHEELS_EXPIRE_DAYS: Tokenization.stringifyNumber(days),
        GPU_WHEELS_KEEP: Tokenization.stringifyNumber(keepBuilds),
      },
    });
    grantChannel(this.handler, PRUNE, bucket);
    if (this.handler.role)
      acknowledgeWildcards(this.handler.role, "The keys of the channel's one bucket are named at run time.");
    new events.Rule(this, 'Daily', {
      schedule: events.Schedule.rate(Duration.days(1)),
      targets: [new targets.LambdaFunction(this.handler)],
    });
  }
}
