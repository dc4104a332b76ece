// Stands in for CodeBuild: runs a project's buildspec in its source, with no other variables than a build would have.
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { cpSync } from 'node:fs';
import { tempFolder } from '../paths';
import type { Resource } from './resolve';

export interface Build {
  id: string;
  buildStatus: string;
  /** Seconds since the epoch. */
  startTime: number;
  environment: { environmentVariables: { name: string; value: string }[] };
  /** The parameters of `StartBuild`. */
  request: any;
  folder: string;
  log: string;
}

export function newBuild(project: Resource, request: any): Build {
  const variables = [...project.Properties.Environment.EnvironmentVariables, ...request.EnvironmentVariablesOverride];
  // Whether CodeBuild takes an empty list is not known.
  expect(request.SecondarySourcesVersionOverride).not.toEqual([]);
  for (const { Type, Value } of variables) expect([Type, typeof Value]).toEqual(['PLAINTEXT', 'string']);
  return {
    id: `${project.name}:${randomUUID()}`,
    buildStatus: 'IN_PROGRESS',
    startTime: Date.now() / 1000,
    environment: { environmentVariables: variables.map(({ Name, Value }) => ({ name: Name, value: Value })) },
    request,
    folder: tempFolder(),
    log: '',
  };
}

export async function runBuild(project: Resource, build: Build, source: string, platform: NodeJS.ProcessEnv) {
  cpSync(source, build.folder, { recursive: true });
  const { phases } = JSON.parse(project.Properties.Source.BuildSpec);
  const commands = ['install', 'pre_build', 'build'].flatMap((phase) => phases[phase]?.commands ?? []);
  const env = {
    ...platform,
    PATH: process.env.PATH,
    HOME: tempFolder(),
    CODEBUILD_BUILD_ID: build.id,
    CODEBUILD_SRC_DIR: build.folder,
    ...Object.fromEntries(build.environment.environmentVariables.map(({ name, value }) => [name, value])),
  };
  const shell = spawn('sh', ['-ec', commands.join('\n')], { cwd: build.folder, env });
  for (const stream of [shell.stdout, shell.stderr]) {
    stream.on('data', (text) => {
      build.log += text;
    });
  }
  const [code] = await once(shell, 'close');
  build.buildStatus = code === 0 ? 'SUCCEEDED' : 'FAILED';
}
