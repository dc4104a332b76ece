// `npm run test:unit`: the tests that need no build, no Python tool, no container and no browser.
// They are found by what they import.
const { existsSync, readdirSync, readFileSync } = require('node:fs');
const { dirname, join } = require('node:path');
const all = require('./jest.config');

const TESTS = join(__dirname, 'test');
const SLOW =
  /\b(mustRun|pythonTool|toolEnvironment|gpuWheels|bundleScript|useMoto|launchChromium)\b|['/]dist['/]|aws-cdk-lib|api-reference|\/podman'|lib\/runner'/;
/** These need none of that, but try so many cases that each takes many seconds. */
const EXHAUSTIVE = /\/(limits|faults|search|properties|released-api)\.test\.ts$/;
/** These define what `SLOW` looks for, beside helpers that any test may use. */
const MIXED = ['paths.ts', 'programs.ts'].map((name) => join(TESTS, 'support', name));

function isSlow(file, seen = new Set(MIXED)) {
  if (seen.has(file) || !file.startsWith(TESTS) || !existsSync(file)) return false;
  seen.add(file);
  const source = readFileSync(file, 'utf8');
  const imported = [...source.matchAll(/from '(\.[^']*)'/g)].map(([, path]) => join(dirname(file), `${path}.ts`));
  return SLOW.test(source) || imported.some((other) => isSlow(other, seen));
}

const files = readdirSync(TESTS, { recursive: true }).map((path) => join(TESTS, path));
module.exports = {
  ...all,
  maxWorkers: '100%',
  testMatch: files.filter((file) => file.endsWith('.test.ts') && !EXHAUSTIVE.test(file) && !isSlow(file)),
};
