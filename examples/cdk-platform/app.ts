// A platform team's app: one stack of shared machines and channels, and a small stack for each of twenty repositories.
// Each repository keeps its own pipeline.yaml, so this app is deployed again only to change a limit.
import { App, Duration, Stack } from 'aws-cdk-lib';
import { InstanceType } from 'aws-cdk-lib/aws-ec2';
import { BatchCompute, PipelineDefinition, WheelBucket, WheelPipeline } from 'cdk-gpu-wheels';

const CONNECTION = 'arn:aws:codeconnections:us-east-1:123456789012:connection/example';
const TEAMS = {
  vision: ['augment', 'decode', 'detect', 'resize', 'segment'],
  language: ['attention', 'beam', 'embed', 'quantize', 'tokenize'],
  speech: ['align', 'denoise', 'resample', 'spectra', 'vocoder'],
  systems: ['collectives', 'fused-ops', 'loader', 'optimizers', 'profiler'],
};

const app = new App();
const shared = new Stack(app, 'Shared');

/** Each type has an on-demand and a spot queue, whose vCPUs all pipelines of that trust share. */
function machines(prefix: string, untrusted: boolean, maxVcpus: number): Record<string, BatchCompute> {
  const make = (id: string, type: string): BatchCompute =>
    new BatchCompute(shared, prefix + id, {
      instanceType: new InstanceType(type),
      untrusted,
      maxVcpus,
      queueTimeout: Duration.hours(6),
    });
  return { l4: make('L4', 'g6.xlarge'), h100: make('H100', 'p5.4xlarge') };
}

const forReleases = machines('Release', false, 128);
const forPullRequests = machines('PullRequest', true, 32);
const channels = {
  nightly: new WheelBucket(shared, 'Nightly', { expireAfter: Duration.days(30) }),
  stable: new WheelBucket(shared, 'Stable'),
};

for (const [team, repositories] of Object.entries(TEAMS)) {
  for (const name of repositories) {
    const stack = new Stack(app, `Wheels-${name}`);
    // In the shared channels, a repository may publish only the project that has its name.
    const definition = PipelineDefinition.fromRepository(`https://github.com/example/${name}.git`, {
      connection: CONNECTION,
      branch: 'main',
      computes: ['cpu-medium', 'cpu-large', 'l4', 'h100'],
      spot: true,
    });

    const releases = new WheelPipeline(stack, 'Releases', {
      definition,
      channels,
      batchComputes: forReleases,
      maxGpuMinutes: 480,
      team,
    });
    releases.addGitHubTrigger('Nightlies', { branches: ['main'] });
    releases.addGitHubTrigger('Tags', { tags: ['v*'], channel: 'stable' });

    const pullRequests = new WheelPipeline(stack, 'PullRequests', {
      definition,
      untrusted: true,
      batchComputes: forPullRequests,
      maxGpuMinutes: 120,
    });
    pullRequests.addGitHubTrigger('Checks', { pullRequests: true, reportStatus: true });
  }

  WheelPipeline.metricOfTeam(team, 'FailedRuns').createAlarm(shared, `Red-${team}`, {
    threshold: 1,
    evaluationPeriods: 1,
  });
}

app.synth();
