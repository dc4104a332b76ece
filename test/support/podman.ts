// Real containers for tests. Podman keeps them in a store of its own under the temp folder, and their images are made
// from this machine's files, so no test needs a registry. `.ci/install-programs` installs what this needs.
import { spawnSync } from 'node:child_process';
import { mkdirSync, renameSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { tempFolder } from './paths';
import { mustRun, run, start } from './programs';

const HOME = join(tmpdir(), `gpu-wheels-podman-${process.getuid?.()}`);

function settingsFile(name: string, text: string) {
  const path = join(HOME, name);
  mkdirSync(HOME, { recursive: true });
  writeFileSync(`${path}.${process.pid}`, text);
  renameSync(`${path}.${process.pid}`, path);
  return path;
}

// Podman asks for higher limits than a sandbox has, and for systemd, unless it is told otherwise.
const containersConf = (network: string) => `
[containers]
netns = "${network}"
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
default_sysctls = []
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
`;

const storageConf = (driver: string) => `
[storage]
driver = "${driver}"
graphroot = "${HOME}/${driver}"
rootless_storage_path = "${HOME}/${driver}"
runroot = "${HOME}/run-${driver}"
`;

const REGISTRIES_CONF = `
[[registry]]
location = "127.0.0.1"
insecure = true
`;

const settings = (driver: string, network: string) => ({
  GPU_WHEELS_ENGINE: 'podman',
  CONTAINERS_CONF: settingsFile(`containers-${network}.conf`, containersConf(network)),
  CONTAINERS_STORAGE_CONF: settingsFile(`storage-${driver}.conf`, storageConf(driver)),
  CONTAINERS_REGISTRIES_CONF: settingsFile('registries.conf', REGISTRIES_CONF),
});

/** The client alone, and off the PATH, so that nothing takes this machine for one with Docker. */
export const DOCKER_CLIENT = '/usr/local/lib/gpu-wheels-tests/docker';

const TOOLS = `command -v runc && command -v docker-registry && [ -x /bin/busybox ] && [ -x ${DOCKER_CLIENT} ]`;
const hasTools = spawnSync('sh', ['-c', TOOLS]).status === 0;
const driver = ['overlay', 'vfs'].find((driver) => {
  const env = { ...process.env, ...settings(driver, 'none') };
  return hasTools && spawnSync('podman', ['images', '--quiet'], { env }).status === 0;
});

/** The variables that make podman, and gpu-wheels, use the tests' store. `host` reaches a test's loopback servers. */
export const podmanEnv = (network: 'none' | 'host' = 'none') => settings(driver ?? 'vfs', network);

/** As `describe`, with `podmanEnv()` in `process.env`. Where podman is absent, it skips and says so. */
export function describeWithPodman(name: string, tests: () => void) {
  if (!driver) {
    process.stderr.write(`Skipping "${name}": it needs podman and the rest of what .ci/install-programs installs.\n`);
    describe.skip(name, tests);
    return;
  }
  describe(name, () => {
    beforeAll(() => {
      Object.assign(process.env, podmanEnv());
    });
    tests();
  });
}

export const podman = (...args: string[]) => mustRun('podman', args, { env: podmanEnv() });

const BUSYBOX = `
mkdir -p bin etc root tmp usr/bin usr/local/bin
chmod 1777 tmp
echo 'root:x:0:0:root:/root:/bin/sh' > etc/passwd
cp /bin/busybox bin/
for applet in $(bin/busybox --list); do [ -e "bin/$applet" ] || ln -s busybox "bin/$applet"; done
ln -s /bin/env usr/bin/env
`;

const PYTHON = `
python=$(realpath /usr/bin/python3)
library=/usr/lib/$(basename "$python")
packages=/usr/lib/python3/dist-packages
tar -c --exclude='config-3*' --exclude=test --exclude=EXTERNALLY-MANAGED --exclude='sitecustomize*' \\
  "$library" /usr/share/python-wheels $packages/{pip,setuptools,wheel}{,-*} $packages/{pkg_resources,_distutils_hack} \\
  2>/dev/null | tar -x
cp --parents "$python" /bin/bash $(ldd "$python" /bin/bash "$library"/lib-dynload/*.so | grep -o '/[^ ]* (' | tr -d '(' | sort -u) .
ln -s "$python" usr/bin/python3
ln -s "$python" usr/bin/python
printf '#!/bin/sh\\nexec python3 -m pip "$@"\\n' > usr/bin/pip
chmod +x usr/bin/pip
`;

const NODE = `
cp "${process.execPath}" usr/bin/node
cp --parents $(ldd usr/bin/node | grep -o '/[^ ]* (' | tr -d '(') .
`;

const RECIPES = { sh: BUSYBOX, python: BUSYBOX + PYTHON, node: BUSYBOX + PYTHON + NODE };
/** Raise this when a recipe changes: the images outlive a test run. */
const REVISION = 1;

/** An image with BusyBox (`sh`), with bash, Python, pip, setuptools and wheel too (`python`), or also Node. Made once. */
export async function testImage(kind: keyof typeof RECIPES) {
  const name = `localhost/gpu-wheels-test-${kind}:${REVISION}`;
  if ((await run('podman', ['image', 'exists', name], { env: podmanEnv() })).code === 0) return name;
  const script = `podman image exists "$0" && exit\n${RECIPES[kind]}
tar -c . | podman import --quiet --change 'ENV PATH=/usr/local/bin:/usr/bin:/bin' - "$0"`;
  await mustRun('flock', [join(HOME, `${kind}.lock`), 'bash', '-euc', script, name], {
    cwd: tempFolder(),
    env: podmanEnv(),
  });
  return name;
}

/** Makes `name` (`localhost/...`) from a test image, by running `script` in it and applying Dockerfile `changes`. */
export async function deriveImage(kind: keyof typeof RECIPES, name: string, script: string, changes: string[] = []) {
  const container = (await podman('create', await testImage(kind), 'sh', '-euc', script)).trim();
  try {
    await podman('start', '--attach', container);
    const flags = ['CMD ["sh"]', ...changes].flatMap((change) => ['--change', change]);
    await podman('commit', '--quiet', ...flags, container, name);
  } finally {
    await podman('rm', '--force', container);
  }
  return name;
}

/** A real registry on loopback, which keeps its images in memory. */
export async function startRegistry() {
  const config = { version: 0.1, storage: { inmemory: {} }, http: { addr: '127.0.0.1:0', relativeurls: true } };
  const registry = start('docker-registry', ['serve', join(tempFolder({ config: JSON.stringify(config) }), 'config')]);
  const host = await new Promise<string>((resolve, reject) => {
    registry.ended.then(({ stderr }) => reject(new Error(stderr)), reject);
    registry.child.stderr.on('data', () => {
      const address = /listening on (127[\d.:]+)/.exec(registry.output.stderr)?.[1];
      if (address) resolve(address);
    });
  });
  return { host, stop: () => registry.child.kill('SIGKILL') };
}
