import { readFileSync } from 'node:fs';
import { sha256 } from '../../../lib/base/hash';
import { workKeys } from '../../../lib/records/layout';
import { type JobOptions, runJob, work } from '../jobs';
import { building, pure } from '../wheel-job/support';

const TOKEN = 'pypi-AgEIcHlwaS5vcmcCJDk3ZmE0YjVlLWQ2';
const withSecret = (value: string, job: JobOptions = {}): JobOptions => ({
  ...job,
  checkInstall: false,
  hostEnv: { TOKEN: value },
  task: { secrets: { TOKEN: 'token' } },
});

test.each([
  ['as it is', TOKEN, { 'demo/env.txt': `HOME=/root\nTOKEN=${TOKEN}\n` }],
  ['in base64', TOKEN, { 'demo/auth.py': `"${Buffer.from(`user:${TOKEN}`).toString('base64')}"` }],
  ['across two pieces of a large file', TOKEN, { 'demo/data.bin': ' '.repeat(2 ** 20 - 5) + TOKEN }],
  ['in a name', TOKEN, { [`demo/${TOKEN}.log`]: '' }],
  ['as the password of a login', `{"username": "ci", "password": "${TOKEN}"}`, { 'demo/netrc': TOKEN }],
  ['that reads like a word', 'correcthorse', { 'demo/env.txt': 'correcthorse' }],
  ['that is short', 'k3y', { 'demo/env.txt': 'TOKEN=k3y' }],
])('a wheel that holds a secret %s is refused, and is not stored', async (_, secret, files) => {
  const wheel = await pure(files);
  const { failure, text } = await building([wheel], withSecret(secret, { files: { 'setup.py': '' } }));
  expect(failure).toEqual({ code: 'secret-leak', message: expect.stringContaining('holds the secret TOKEN') });
  expect(`${failure?.message}${text}`).not.toContain(TOKEN);
  expect(await work.read(workKeys.blob(sha256(readFileSync(wheel))))).toBeUndefined();
});

test.each([
  ['the start that all tokens of its kind have', TOKEN, 'PREFIX = "pypi-AgEIcHlwaS5vcmc"'],
  [
    "a user's name that the source has too",
    `{"username": "acme-internal-ci-bot", "password": "${TOKEN}"}`,
    '# acme-internal-ci-bot',
  ],
])('a wheel may hold %s', async (_, secret, code) => {
  const files = { 'demo/a.py': code };
  expect((await building([await pure(files)], withSecret(secret, { files }))).failure).toBeUndefined();
});

test('a fixture that holds a secret is refused', async () => {
  const writing = async (text: string) =>
    (await runJob(withSecret(TOKEN, { command: `${text} >"$OUTPUT_DIR/facts"` }))).failure;
  expect(await writing('env')).toEqual({ code: 'secret-leak', message: expect.stringMatching(/^facts in .* TOKEN/) });
  expect(await writing('date')).toBeUndefined();
});
