const FILES = `/files/${'ab'.repeat(32)}`;

/** What every server of a channel does with a path: the key that it serves, where it redirects to, or 404. */
export const INDEX_ROUTES: [path: string, outcome: { key: string } | { redirect: string } | 404][] = [
  ['/', { key: 'index.html' }],
  ['/index.html', { key: 'index.html' }],
  ['/simple/index.json', { key: 'simple/index.json' }],
  ['/cu12.4/simple/my-demo/index.json', { key: 'cu12.4/simple/my-demo/index.json' }],
  ['/simple/', { key: 'simple/index.html' }],
  ['/simple/index.html', { key: 'simple/index.html' }],
  ['/simple/my-demo/', { key: 'simple/my-demo/index.html' }],
  ['/simple/my-demo/index.html', { key: 'simple/my-demo/index.html' }],
  ['/simple/simple/', { key: 'simple/simple/index.html' }],
  ['/cu12.4/simple/', { key: 'cu12.4/simple/index.html' }],
  ['/Cu124/simple/demo/', { key: 'Cu124/simple/demo/index.html' }],
  [`${FILES}/demo-1!2%2Bcu121-py3-none-any.whl`, { key: `${FILES.slice(1)}/demo-1!2+cu121-py3-none-any.whl` }],
  [`${FILES}/demo-1%212+cu121-py3-none-any.whl`, { key: `${FILES.slice(1)}/demo-1!2+cu121-py3-none-any.whl` }],
  [`/cu124${FILES}/a-1-py3-none-any.whl.metadata`, { key: `cu124${FILES}/a-1-py3-none-any.whl.metadata` }],
  ['/torch-2.8.0+cu126/simple/demo/', { key: 'torch-2.8.0+cu126/simple/demo/index.html' }],
  ['/torch-2.8.0%2Bcu126/simple/', { key: 'torch-2.8.0+cu126/simple/index.html' }],
  [`/t+cu126${FILES}/a-1-py3-none-any.whl`, { key: `t+cu126${FILES}/a-1-py3-none-any.whl` }],
  [`/t%2bcu126${FILES}/a-1-py3-none-any.whl`, { key: `t+cu126${FILES}/a-1-py3-none-any.whl` }],
  [`${FILES}/a-1%2B2.tar.gz`, { key: `${FILES.slice(1)}/a-1+2.tar.gz` }],
  ['/simple', { redirect: '/simple/' }],
  ['/simple/my-demo', { redirect: '/simple/my-demo/' }],
  ['/cu124/simple/My__Demo/', { redirect: '/cu124/simple/my-demo/' }],
  ['/cu124/index.html', 404],
  ['/latest.json', 404],
  ['/releases/1.json', 404],
  ['/projects/demo.json', 404],
  ['/names/demo-1-py3-none-any.whl', 404],
  ['/fixtures/1/fixtures.tar.gz', 404],
  ['/2026-01-02/demo-1-py3-none-any.whl', 404],
  ['/files/', 404],
  ['/.cas/simple/index.html', 404],
  ['/simple/../latest.json', 404],
  ['/simple/%2e%2e/', 404],
  [`${FILES}/..%2F..%2Fnames%2Fdemo-1-py3-none-any.whl`, 404],
  [`${FILES}/%ff.whl`, 404],
  ['//example.com/simple', 404],
];

export const JSON_TYPE = 'application/vnd.pypi.simple.v1+json';

/** The form of a page that every server of a channel chooses for an `Accept` header. */
export const ACCEPT_HEADERS: [accept: string | undefined, form: 'json' | 'html'][] = [
  [`${JSON_TYPE}, application/vnd.pypi.simple.v1+html; q=0.1, text/html; q=0.01`, 'json'],
  ['text/html;q=0.5,Application/Vnd.PyPI.Simple.Latest+JSON ;Q=0.9', 'json'],
  [`text/html, ${JSON_TYPE}`, 'json'],
  [`text/html, ${JSON_TYPE};q=0.9`, 'html'],
  [`${JSON_TYPE};q=0`, 'html'],
  ['application/vnd.pypi.simple.v2+json', 'html'],
  ['text/html,application/xhtml+xml,*/*;q=0.8', 'html'],
  ['*/*', 'html'],
  [undefined, 'html'],
];
