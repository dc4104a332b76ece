// Stands in for a machine of Batch. A job definition's own command runs in a podman container, where the real Docker
// client reaches the machine's engine through a socket. That engine is podman too, with a store that starts empty.
import { randomUUID } from 'node:crypto';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { toolEnvironment } from '../installers';
import { sitePackages, tempFolder } from '../paths';
import { DOCKER_CLIENT, podmanEnv, testImage } from '../podman';
import { run, start } from '../programs';
import { serve } from '../servers';
import { until } from '../until';

export interface BatchJob {
  jobId: string;
  jobName: string;
  status: string;
  /** The parameters of `SubmitJob`. */
  request: any;
  /** What its container has printed so far. */
  log(): string;
}

export const newJob = (request: any): BatchJob => ({
  jobId: randomUUID(),
  jobName: request.JobName,
  status: 'RUNNABLE',
  request,
  log: () => '',
});

/** What ECS tells a job that has asked for a GPU. */
export const GIVEN_GPU = 'GPU-1a';

export async function startBatchMachine() {
  const folder = tempFolder({ 'work/.keep': '' });
  const socket = join(folder, 'docker.sock');
  const store = ['root', 'runroot', 'tmpdir'].flatMap((name) => [`--${name}`, join(folder, name)]);
  const own = [...store, '--storage-driver', 'vfs'];
  const engine = start('podman', [...own, 'system', 'service', '--time', '0', `unix://${socket}`], {
    env: podmanEnv(),
  });
  await until(() => existsSync(socket) || engine.child.exitCode !== null);
  const awsCli = join(await toolEnvironment('awscli==1.46.3'), '..');
  writeFileSync(join(folder, 'aws'), '#!/bin/sh\nPYTHONPATH=/opt/aws exec python3 -m awscli "$@"\n', { mode: 0o755 });
  const metadata = await serve(({ method, headers }, response) => {
    if (method === 'PUT') response.end('token');
    else
      response
        .writeHead(machine.hasSpotNotice && headers['x-aws-ec2-metadata-token'] === 'token' ? 200 : 404)
        .end('{}');
  });

  /** Whatever a job definition names on a real machine, and what takes its place. */
  const places = {
    '/var/lib/gpu-wheels': join(folder, 'work'),
    '/var/run/docker.sock': socket,
    '/usr/bin/docker': DOCKER_CLIENT,
    'http://169.254.169.254': metadata.url,
  };

  const machine = {
    hasSpotNotice: false,
    workFolder: join(folder, 'work'),
    /** Runs a command of the machine's own engine. */
    engine: async (...args: string[]) => (await run('podman', [...own, ...args], { env: podmanEnv() })).stdout.trim(),

    /** Gives the container's exit status. */
    async run(definition: any, job: BatchJob, platform: NodeJS.ProcessEnv) {
      const { Command, Environment, MountPoints, Volumes } = JSON.parse(
        JSON.stringify(
          definition.ContainerProperties,
          (_, value) => (typeof value === 'string' && places[value]) || value,
        ),
      );
      const { Environment: overrides, ResourceRequirements } = job.request.ContainerOverrides;
      const env = {
        ...platform,
        AWS_BATCH_JOB_ID: job.jobId,
        // As AWS's image has it.
        LD_LIBRARY_PATH: '/var/lang/lib:/lib64',
        ...(ResourceRequirements.some(({ Type }) => Type === 'GPU') && { NVIDIA_VISIBLE_DEVICES: GIVEN_GPU }),
        ...Object.fromEntries([...Environment, ...overrides].map(({ Name, Value }) => [Name, Value])),
      };
      const sources = Volumes.map(({ Host }) => Host.SourcePath);
      // The job must reach nothing of the machine that runs the test.
      for (const place of [...sources, env.GPU_WHEELS_METADATA_URL]) expect(Object.values(places)).toContain(place);
      const mounts = [
        ...MountPoints.map(({ SourceVolume, ContainerPath, ReadOnly }) => {
          const { Host } = Volumes.find(({ Name }) => Name === SourceVolume);
          return `${Host.SourcePath}:${ContainerPath}${ReadOnly ? ':ro' : ''}`;
        }),
        `${sitePackages(awsCli)}:/opt/aws:ro`,
        `${join(folder, 'aws')}:/usr/local/bin/aws:ro`,
      ];
      const args = [
        ...['run', '--rm', '--name', job.jobId, '--network', 'host'],
        ...mounts.flatMap((mount) => ['--volume', mount]),
        ...Object.entries(env).flatMap(([name, value]) => ['--env', `${name}=${value}`]),
        ...[await testImage('node'), ...Command],
      ];
      const { output, ended } = start('podman', args, { env: podmanEnv() });
      job.log = () => output.stdout + output.stderr;
      job.status = 'RUNNING';
      return (await ended).code;
    },

    signal: ({ jobId }: BatchJob, signal: string) =>
      run('podman', ['kill', '--signal', signal, jobId], { env: podmanEnv() }),

    async stop() {
      await machine.engine('rm', '--all', '--force', '--time', '0');
      engine.child.kill();
      await engine.ended;
    },
  };
  return machine;
}
