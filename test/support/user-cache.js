// Gives the tests a cache folder of their own, with the uv that the runner would fetch, since few of them reach an index.
const { copyFileSync, existsSync, mkdirSync, readFileSync } = require('node:fs');
const { machine, type } = require('node:os');
const { join } = require('node:path');

const ROOT = join(__dirname, '..', '..');

module.exports = () => {
  process.env.XDG_CACHE_HOME = join(ROOT, '.cache', 'user');
  const [uv, folder] = [join(ROOT, '.venv', 'bin', 'uv'), join(process.env.XDG_CACHE_HOME, 'gpu-wheels')];
  const version = /^uv==(\S+)/m.exec(readFileSync(join(ROOT, 'tools', 'requirements.txt'), 'utf8'))[1];
  const program = join(folder, `uv-${version}-${type()}-${machine()}`);
  if (!existsSync(uv) || existsSync(program)) return;
  mkdirSync(folder, { recursive: true });
  copyFileSync(uv, program);
};
