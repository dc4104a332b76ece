import { join } from 'node:path';
import { hostPip } from '../../lib/runner/host-facts';
import { pythonTool, tempFolder } from '../support/paths';
import { mustRun } from '../support/programs';
import { logOf, taskContext } from '../support/task-context';

const settingsOf = (env: NodeJS.ProcessEnv) => hostPip({ env, log: taskContext().log });
const withFile = (text: string) => ({ PIP_CONFIG_FILE: join(tempFolder({ conf: text }), 'conf') });

const CONFIG = `
# A comment
[global]
Index_URL: https://main.example/simple
extra-index-url =
    https://one.example/simple

    ; not this one
    https://two.example/simple?a=b
target = /elsewhere
[install]
  trusted-host = one.example two.example:8443
  default-timeout = 7.5
[list]
index-url = https://list.example/simple
`;

test('with no configuration, the index is PyPI and nothing is passed on', () => {
  expect(settingsOf({ PIP_CONFIG_FILE: '/dev/null' })).toEqual({
    indexUrls: ['https://pypi.org/simple'],
    findLinks: [],
    trustedHosts: [],
    env: {},
  });
});

test.each([
  ['as typed', CONFIG],
  ['with CRLF and a byte order mark', `\uFEFF${CONFIG.trimStart().replaceAll('\n', '\r\n')}`],
  ['with tabs', CONFIG.replaceAll('    ', '\t')],
])('a file is read %s', (_, text) => {
  expect(settingsOf(withFile(text))).toMatchObject({
    indexUrls: ['https://main.example/simple', 'https://one.example/simple', 'https://two.example/simple?a=b'],
    trustedHosts: ['one.example', 'two.example:8443'],
    timeoutSeconds: 7.5,
    env: expect.not.objectContaining({ PIP_TARGET: '/elsewhere' }),
  });
});

test('the variables that are passed on make pip look where the files did', async () => {
  const HOME = tempFolder({
    '.pip/pip.conf': '[global]\nindex-url = https://old.example\nfind-links = https://links.example\n',
    '.config/pip/pip.conf':
      '[global]\nindex-url = https://new.example\n[install]\nextra-index-url = https://a.example\n  https://b.example',
  });
  const ask = async (env: NodeJS.ProcessEnv) => {
    const script = `from pip._internal.commands import create_command as c
o, _ = c("install").parse_args([]); print(o.index_url, o.extra_index_urls, o.find_links)`;
    const variables = Object.entries(env).map(([name, value]) => `${name}=${value}`);
    return mustRun('env', ['-i', ...variables, pythonTool('python'), '-c', script]);
  };
  const fromFiles = await ask({ HOME });
  expect(fromFiles).toBe("https://new.example ['https://a.example', 'https://b.example'] ['https://links.example']\n");
  expect(await ask({ HOME: tempFolder(), ...settingsOf({ HOME }).env })).toBe(fromFiles);
});

test('an empty value takes back that of an earlier file, but not that of another section', () => {
  const HOME = tempFolder({
    '.pip/pip.conf': '[global]\nextra-index-url = https://extra.example\nindex-url = https://main.example',
    '.config/pip/pip.conf': '[global]\nextra-index-url =\n[install]\nindex-url =',
  });
  expect(settingsOf({ HOME }).indexUrls).toEqual(['https://main.example']);
});

test('variables override files, empty ones do not, and paths become absolute', () => {
  const env = { ...withFile(CONFIG), HOME: '/home/me', PIP_INDEX_URL: '', PIP_EXTRA_INDEX_URL: 'https://env.example' };
  expect(settingsOf({ ...env, PIP_CERT: '~/ca.pem', PIP_FIND_LINKS: 'wheels https://links.example' })).toMatchObject({
    indexUrls: ['https://main.example/simple', 'https://env.example'],
    findLinks: [join(process.cwd(), 'wheels'), 'https://links.example'],
    env: { PIP_CERT: '/home/me/ca.pem' },
  });
  expect(settingsOf({ ...env, PIP_NO_INDEX: 'Yes' }).indexUrls).toEqual([]);
});

test('passwords and tokens are masked from then on', () => {
  const PIP_INDEX_URL = 'https://me:p%40ssword@a.example';
  const context = taskContext({
    env: { PIP_INDEX_URL, PIP_EXTRA_INDEX_URL: 'https://a-long-token-as-user@b.example' },
  });
  hostPip(context);
  context.log.line(`me p@ssword ${PIP_INDEX_URL} a-long-token-as-user`);
  expect(logOf(context)).toBe('me *** https://me:***@a.example ***\n');
});

test('a mistake is named by its line, which is not shown', () => {
  expect(() => settingsOf(withFile('\nindex-url = https://me:pw@a.example'))).toThrow(
    /conf:2 should be a heading such as \[global\]\.$/,
  );
  expect(() => settingsOf(withFile('[global]\nno-index'))).toThrow('conf:2 should be key = value');
});
