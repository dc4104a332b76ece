import { readdirSync, readFileSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { cacheWithUv } from '../../support/installers';
import { tempFolder } from '../../support/paths';
import { deriveImage, describeWithPodman, podman, testImage } from '../../support/podman';
import { until } from '../../support/until';
import { makeWheel } from '../../support/wheels';
import { fixture, mustPass, neededWheel, runJob, SAVE_VARIABLES, unpack, variablesOf } from '../jobs';

const FOREIGN_FILE = 'mkdir -m 700 private; touch private/foreign; chown -R 1234 private';

/** Notes who owns `FOREIGN_FILE` once the container is gone. */
function watchOwners() {
  const [workFolder, owners] = [tempFolder(), [] as number[]];
  const onPhase = (phase: string) => {
    if (phase !== 'upload') return;
    const paths = readdirSync(workFolder, { recursive: true, encoding: 'utf8' }).filter((path) =>
      path.endsWith('/foreign'),
    );
    owners.push(...paths.map((path) => statSync(join(workFolder, path)).uid));
  };
  return { options: { workFolder, onPhase }, owners };
}

describeWithPodman('a job in a container', () => {
  test('needs neither bash nor Python, has /opt/ml, and gets its command and its files unchanged', async () => {
    const certificate = join(tempFolder({ 'my ca.pem': 'a certificate' }), 'my ca.pem');
    const filler = `\${HOME} ${'x'.repeat(30_000)}`;
    const result = await mustPass({
      image: await testImage('sh'),
      setup: 'echo kept > /etc/from-setup; export GREETING="it\'s set"',
      command: `printf %s '${filler}' > "$OUTPUT_DIR/filler"; ${SAVE_VARIABLES}
        echo seen $(cat /etc/from-setup "$SM_CHANNEL_TRAINING/rows" "$SSL_CERT_FILE") "$@" $(df -m /dev/shm | tail -1)`,
      shmSize: '300m',
      hyperparameters: { epochs: '2' },
      hostEnv: { SSL_CERT_FILE: certificate, GITHUB_TOKEN: 'git-token', TOKEN: 'job-secret' },
      task: { fixtures: [await fixture('training', { rows: '3\n' })], secrets: { TOKEN: 'token' } },
    });
    expect(result.text).toContain('seen kept 3 a certificate --epochs 2 shm 300');
    expect((await unpack(result.outputs.fixture?.archive)).read('filler')).toBe(filler);
    const env = await variablesOf(result);
    expect(env).toMatchObject({
      SM_CHANNEL_TRAINING: '/opt/ml/input/data/training',
      GREETING: "it's set",
      TOKEN: 'job-secret',
    });
    expect(Object.keys(env).filter((name) => /GITHUB|AWS_(ACCESS|SECRET)/.test(name))).toEqual([]);
  });

  test("its status 125 is its own, and its files become the caller's", async () => {
    const { options, owners } = watchOwners();
    const result = await runJob({ image: await testImage('sh'), command: `${FOREIGN_FILE}; exit 125`, options });
    expect(result.failure).toEqual({ code: 'command', message: 'The command exited with status 125.' });
    expect(owners).toEqual([process.getuid?.()]);
    expect(readdirSync(options.workFolder)).toEqual([]);
  });

  test('is removed when it is stopped, and its cacheDirs are saved', async () => {
    const [image, stop, cacheDirs] = [await testImage('sh'), new AbortController(), ['~/.ccache', '/var/objects']];
    const { options, owners } = watchOwners();
    let text = '';
    const running = runJob({
      image,
      cacheDirs,
      setup: FOREIGN_FILE,
      command: 'echo a > ~/.ccache/a; echo b > /var/objects/b; setsid sleep 600 & echo "in" $(hostname); sleep 600',
      options: {
        ...options,
        signal: stop.signal,
        onOutput(chunk) {
          text += chunk;
        },
      },
    });
    await until(() => /^in \w+\n/m.test(text));
    const listed = () => podman('ps', '--all', '--quiet', '--filter', `id=${/^in (\w+)/m.exec(text)![1]}`);
    expect(await listed()).not.toBe('');
    stop.abort();
    const stopped = await running;
    expect(stopped.failure?.code).toBe('stopped');
    expect(await listed()).toBe('');
    expect(owners).toEqual([process.getuid?.()]);

    const command = 'echo found $(cat ~/.ccache/a /var/objects/b)';
    expect((await mustPass({ image, cacheDirs, command, task: { cacheDirs: stopped.cacheDirs } })).text).toContain(
      'found a b',
    );
  });

  test('goes through the entrypoint only if told to, and as root', async () => {
    const entrypoint = `printf '#!/bin/sh\\n[ -z "$REFUSE" ] || exit 1\\nexport ENTERED=yes\\nexec "$@"\\n' > /enter; chmod +x /enter`;
    const image = await deriveImage('sh', 'localhost/runner-entrypoint', entrypoint, [
      'ENTRYPOINT ["/enter"]',
      'USER 1000',
    ]);
    const job = { image, command: 'echo entered=${ENTERED:-no} as $(id -u)' };
    expect((await mustPass(job)).text).toContain('entered=no as 0');
    expect((await mustPass({ ...job, keepEntrypoint: true })).text).toContain('entered=yes as 0');
    const refused = await runJob({ ...job, keepEntrypoint: true, env: { REFUSE: '1' } });
    expect(refused.failure).toEqual({ code: 'setup', message: expect.stringContaining('did not start the job') });
  });

  test('replaces the package that a managed Python ships, and leaves its framework alone', async () => {
    const shipped = `cd /usr/lib/python3/dist-packages; mkdir demo torch torch-2.1.dist-info
      echo 'origin = "image"' > demo/__init__.py; touch demo/old.py torch/__init__.py
      printf 'Metadata-Version: 1.1\\nName: demo\\nVersion: 1.0\\n' > demo-1.0.egg-info
      printf 'Metadata-Version: 2.1\\nName: torch\\nVersion: 2.1\\n' > torch-2.1.dist-info/METADATA
      echo torch/__init__.py,, > torch-2.1.dist-info/RECORD
      echo '[externally-managed]' > "$(echo /usr/lib/python3.*)/EXTERNALLY-MANAGED"`;
    const index = dirname(await makeWheel({ name: 'torch', version: '9' }));
    await makeWheel({ name: 'helper', version: '1', folder: index });
    const files = { 'demo/__init__.py': 'origin = "wheel"' };
    const result = await mustPass({
      image: await deriveImage('python', 'localhost/runner-framework', shipped),
      framework: 'torch',
      results: 'exit-code',
      command: `python -c 'import demo, helper; print("from the", demo.origin)'`,
      hostEnv: { PIP_FIND_LINKS: index },
      task: {
        kind: 'test',
        wheels: [
          await neededWheel({ name: 'demo', version: '1.0', files, requires: ['torch', 'helper'], module: 'demo' }),
        ],
      },
    });
    expect(result.text).toMatch(/Framework: torch 2.1\n.*from the wheel/s);
  });

  test("frees the wheel's project from the image's constraints, and keeps the rest of them", async () => {
    const pins = `printf '# Shipped\\nMy_Demo==0.9\\nhelper==1\\n' > /etc/pins.txt`;
    const index = dirname(await makeWheel({ name: 'helper', version: '1' }));
    await makeWheel({ name: 'helper', version: '2', folder: index });
    const result = await mustPass({
      image: await deriveImage('python', 'localhost/runner-pins', pins, ['ENV PIP_CONSTRAINT=/etc/pins.txt']),
      command: 'true',
      hostEnv: { PIP_FIND_LINKS: index },
      task: { wheels: [await neededWheel({ name: 'my-demo', version: '1.0', requires: ['helper'] })] },
    });
    expect(result.text).toMatch(/Successfully installed helper-1 my.demo-1.0/);
  });

  test('gets "python" from uv where it has none, and installs the wheels in that', async () => {
    const hide = 'mv "$(realpath /usr/bin/python3)" /usr/bin/downloaded; rm /usr/bin/python*';
    const uv = `[ "$2" = python ] || exit 1
      if [ "$3" = install ]; then touch /installed; else [ -e /installed ] && echo /usr/bin/downloaded; fi`;
    const result = await mustPass({
      image: await deriveImage('python', 'localhost/runner-no-python', hide),
      python: '3.99',
      command: `python -c 'import demo; print("from", demo.__file__)'`,
      hostEnv: cacheWithUv(uv),
      task: { wheels: [await neededWheel({ name: 'demo', version: '1' })] },
    });
    expect(result.text).toMatch(/from \/job\/venv\//);
  });

  test("a link that a job leaves among the runner's files leads the runner nowhere", async () => {
    const target = join(tempFolder({ docker: 'whole' }), 'docker');
    await mustPass({
      image: await testImage('python'),
      setup: `if mv /job/runner /job/moved; then exit 1; fi
        for name in command.sh installer run_pip.py; do ln -sf ${target} "/job/runner/$name"; done`,
      command: 'true',
      task: { wheels: [await neededWheel({ name: 'demo', version: '1' })] },
    });
    expect(readFileSync(target, 'utf8')).toBe('whole');
  });

  test('says how to get a Python where a wheel needs one', async () => {
    const wheels = [await neededWheel({ name: 'demo', version: '1' })];
    const result = await runJob({ image: await testImage('sh'), command: 'true', task: { wheels } });
    expect(result.failure).toEqual({
      code: 'install',
      message: expect.stringMatching(/its image has none. Set "python"/),
    });
  });
});
