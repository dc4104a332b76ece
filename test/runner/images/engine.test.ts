import { promises, readdirSync, type StatsFs } from 'node:fs';
import { findEngine } from '../../../lib/runner/images/engine';
import { pullImage } from '../../../lib/runner/images/pull';
import { tempFolder } from '../../support/paths';
import { type ContextOptions, taskContext } from '../../support/task-context';
import { fakeEngines } from './fake-engines';

const DOWN = 'info*) echo "Cannot connect to the Docker daemon" >&2; exit 1 ;;';
const PODMAN = `info*) echo '{"host":{"buildahVersion":"1.28","security":{"rootless":true}}}' ;;`;
const DOCKER = `info*) echo '{"SecurityOptions":["name=seccomp"]}' ;;`;

describe('findEngine', () => {
  const find = (engines: Record<string, string>, env = {}) =>
    findEngine(taskContext({ env: { ...fakeEngines(engines).env, ...env } }));

  test.each([
    ['docker, where both work', { docker: DOCKER, podman: PODMAN }, ['docker', 'docker', false]],
    ['podman, where the daemon is down', { docker: DOWN, podman: PODMAN }, ['podman', 'podman', true]],
    [
      'podman, where docker says so with status 0',
      { docker: `info*) echo '{"ServerErrors":["down"]}' ;;`, podman: PODMAN },
      ['podman', 'podman', true],
    ],
    ['podman under the name of docker', { docker: PODMAN }, ['docker', 'podman', true]],
  ])('takes %s', async (_, engines, [program, kind, rootless]) => {
    expect(await find(engines)).toEqual({ program, kind, rootless });
  });

  test('takes what GPU_WHEELS_ENGINE names, and nothing in its place', async () => {
    expect((await find({ docker: DOCKER, podman: PODMAN }, { GPU_WHEELS_ENGINE: 'podman' })).program).toBe('podman');
    await expect(find({ docker: DOCKER }, { GPU_WHEELS_ENGINE: 'podman' })).rejects.toThrow('podman is not installed');
  });

  test('says what is wrong with each', async () => {
    await expect(find({ docker: DOWN })).rejects.toMatchObject({
      code: 'infrastructure',
      message: expect.stringContaining('docker says: Cannot connect to the Docker daemon\npodman is not installed.'),
    });
  });
});

describe('pullImage', () => {
  const NGC = 'nvcr.io/nvidia/pytorch:25.01-py3';
  function pulling(image: string, registries: Record<string, string>, options: ContextOptions, cases = '') {
    const docker = fakeEngines({ docker: cases });
    const context = taskContext({ ...options, env: { ...docker.env, ...options.env } });
    const done = pullImage({ program: 'docker', kind: 'docker', rootless: false }, image, registries, context);
    return { ...docker, context, done };
  }

  test('logs in to NGC with its fixed user name, and the key on standard input', async () => {
    const { done, calls, passwords } = pulling(NGC, { 'nvcr.io': 'ngc' }, { env: { NGC: 'nvapi-key' } });
    await done;
    expect(calls()).toEqual(['login --username $oauthtoken --password-stdin nvcr.io', `pull --quiet ${NGC}`]);
    expect(passwords()).toEqual(['nvapi-key']);
  });

  test('needs a user name for Docker Hub, under any of its hosts', async () => {
    const registries = { 'index.docker.io': 'hub' };
    await expect(pulling('ubuntu', registries, { env: { HUB: 'dckr_pat' } }).done).rejects.toThrow(
      '"username" and "password"',
    );
    const { done, calls } = pulling('ubuntu', registries, { env: { HUB: '{"username":"me","password":"dckr_pat"}' } });
    await done;
    expect(calls()).toEqual([
      'login --username me --password-stdin docker.io',
      'pull --quiet docker.io/library/ubuntu:latest',
    ]);
  });

  test("leaves it to the user's own login where the secret is not set", async () => {
    const { done, calls } = pulling(NGC, { 'nvcr.io': 'ngc' }, {}, 'pull*) [ -z "$DOCKER_CONFIG" ] ;;');
    await done;
    expect(calls()).toEqual([`pull --quiet ${NGC}`]);
  });

  test("keeps docker's context while it is logged in elsewhere", async () => {
    const HOME = tempFolder({ '.docker/config.json': '{"currentContext":"colima"}', '.docker/contexts/meta': '' });
    const check =
      'pull*) read -r config < "$DOCKER_CONFIG/config.json"; [ -e "$DOCKER_CONFIG/contexts/meta" ] && echo "$config" >> "$here/calls" ;;';
    const { done, calls } = pulling(NGC, { 'nvcr.io': 'ngc' }, { env: { HOME, NGC: 'nvapi-key' } }, check);
    await done;
    expect(JSON.parse(calls().at(-1)!)).toEqual({ auths: { 'nvcr.io': {} }, currentContext: 'colima' });
    expect(readdirSync(`${HOME}/.docker/contexts`)).toEqual(['meta']);
  });

  test('fails at once when the login does, names the registry, and leaves no login behind', async () => {
    const refuse = 'login*) read -r key; echo "denied: $key" >&2; exit 1 ;;';
    const { done, calls, context } = pulling(NGC, { 'nvcr.io': 'ngc' }, { env: { NGC: 'nvapi-key' } }, refuse);
    await expect(done).rejects.toMatchObject({
      code: 'infrastructure',
      message: 'Could not log in to nvcr.io: denied: ***',
    });
    expect([calls().length, readdirSync(context.scratch)]).toEqual([1, []]);
  });

  const failsOnce = (said: string) =>
    `pull*) [ -e "$here/failed" ] || { : > "$here/failed"; echo "${said}" >&2; exit 1; } ;;`;
  const verbs = (calls: string[]) => calls.map((call) => call.split(' ')[0]);

  test('pulls again when it was throttled, but not when there is no such image', async () => {
    const throttled = pulling(NGC, {}, {}, failsOnce('toomanyrequests: Rate exceeded'));
    await throttled.done;
    expect(verbs(throttled.calls())).toEqual(['pull', 'pull']);
    const absent = pulling(NGC, {}, {}, failsOnce('manifest unknown'));
    await expect(absent.done).rejects.toThrow('manifest unknown');
    expect(verbs(absent.calls())).toEqual(['pull']);
  });

  describe('old images', () => {
    const IN_CODEBUILD = { run: { host: 'aws' }, env: { CODEBUILD_BUILD_ID: 'project:1' } } as const;
    const withFreeBytes = (bavail: number) =>
      jest.spyOn(promises, 'statfs').mockResolvedValue({ bavail, bsize: 1 } as StatsFs);
    afterEach(() => jest.restoreAllMocks());

    test.each([
      [10e9, '', ['system', 'pull']],
      [100e9, '', ['pull']],
      [100e9, failsOnce('no space left on device'), ['pull', 'system', 'pull']],
    ])('are removed in CodeBuild only when the disk is short (%#)', async (free, cases, expected) => {
      withFreeBytes(free);
      const { done, calls } = pulling(NGC, {}, IN_CODEBUILD, cases);
      await done;
      expect(verbs(calls())).toEqual(expected);
    });

    test.each([
      ['a local run, even inside CodeBuild', { env: IN_CODEBUILD.env }],
      ["a stack's job outside CodeBuild", { run: IN_CODEBUILD.run }],
    ])('are never removed by %s', async (_, options) => {
      withFreeBytes(0);
      const { done, calls } = pulling(NGC, {}, options, failsOnce('no space left on device'));
      await expect(done).rejects.toThrow('The disk is full');
      expect(verbs(calls())).toEqual(['pull']);
    });
  });

  test('tells of a full disk', async () => {
    const full = 'pull*) echo "write /var/lib/docker: no space left on device" >&2; exit 1 ;;';
    await expect(pulling(NGC, {}, {}, full).done).rejects.toThrow(/from nvcr.io: .*\nThe disk is full/);
  });
});
