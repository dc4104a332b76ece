// A CloudFront Function, which sees each request. Its runtime is not Node: it has ES5, const, let
// and template literals, but no destructuring.

// biome-ignore lint/style/useNodejsImportProtocol: CloudFront knows the module by this name only.
const crypto = require('crypto');

/** @type {string} The construct fills in the SHA-256 of the encoded credentials, or `public`. */
const ACCESS = '<access>';

const PAGE =
  /^((?:\/[a-z\d](?:[\w.-]|%2B)*)??\/simple)(?:\/(?!index\.(?:html|json)$)([a-z\d][\w.-]*))?(?:\/(index\.(?:html|json))?)?$/i;
const FILE =
  /^(?:\/[a-z\d](?:[\w.-]|%2B)*)?\/files\/[\da-f]{64}\/(?:[\w.!-]|%2B|%21)+\.(?:whl(?:\.metadata)?|tar\.gz)$/i;

/** @typedef {Record<string, { value: string }>} Fields */
/** @typedef {{ uri: string, headers: Fields }} Request */
/** @typedef {{ statusCode: number, statusDescription: string, headers: Fields }} Response */

/** @param {{ request: Request }} event */
// biome-ignore lint/correctness/noUnusedVariables: CloudFront calls it by name.
function handler(event) {
  const request = event.request;
  if (ACCESS !== 'public' && !isAuthorized(request.headers.authorization)) {
    return reply(401, 'Unauthorized', { 'www-authenticate': { value: 'Basic realm="wheels", charset="UTF-8"' } });
  }
  delete request.headers.authorization;

  // S3 reads a bare plus as a space.
  request.uri = request.uri.replace(/\+/g, '%2B');
  if (FILE.test(request.uri)) return request;

  if (request.uri === '/' || request.uri === '/index.html') {
    request.uri = '/index.html';
    return request;
  }

  // Nothing but pages, wheels and sdists gets through: not the records, the fixtures or a listing of the bucket.
  const page = PAGE.exec(request.uri);
  if (page === null) return reply(404, 'Not Found', {});
  const folder = page[2] ? `${page[1]}/${page[2].toLowerCase().replace(/[-_.]+/g, '-')}/` : `${page[1]}/`;
  const file = (page[3] || '').toLowerCase();
  if (request.uri !== folder + file) return reply(301, 'Moved Permanently', { location: { value: folder } });
  if (file === 'index.json') return request;
  // The first origin has the JSON page at `index.html`. If it has none, CloudFront asks the second, which has the HTML
  // page there. The folder's own key is only ever the HTML page.
  request.uri = prefersJson(request.headers.accept) ? `${folder}index.html` : folder;
  return request;
}

/**
 * Whether an `Accept` header ranks the JSON form at least as high as any other (PEP 691).
 * @param {{ value: string } | undefined} header
 */
function prefersJson(header) {
  const ranges = (header ? header.value : '').split(',');
  let json = 0;
  let best = 0;
  for (let nth = 0; nth < ranges.length; nth++) {
    const range = String(ranges[nth]);
    const weight = /;\s*q=([\d.]+)/i.exec(range);
    const quality = weight ? Number(weight[1]) : 1;
    if (/^\s*application\/vnd\.pypi\.simple\.(v1|latest)\+json\s*(;|$)/i.test(range)) json = Math.max(json, quality);
    best = Math.max(best, quality);
  }
  return json > 0 && json === best;
}

/**
 * Hashes are compared, so neither this code nor the time that the comparison takes gives the password away.
 * @param {{ value: string } | undefined} header
 */
function isAuthorized(header) {
  const basic = /^basic +(\S+)$/i.exec(header ? header.value : '');
  return basic !== null && crypto.createHash('sha256').update(String(basic[1])).digest('hex') === ACCESS;
}

/** @type {(statusCode: number, statusDescription: string, headers: Fields) => Response} */
function reply(statusCode, statusDescription, headers) {
  return { statusCode: statusCode, statusDescription: statusDescription, headers: headers };
}
