// A CloudFront Function. Its runtime is not Node: it has ES5, const, let and template literals, but no destructuring.

// biome-ignore lint/style/useNodejsImportProtocol: CloudFront knows the module by this name only.
const crypto = require('crypto');

/** @type {string} The construct fills in the SHA-256 of the encoded credentials, or `public`. */
const ACCESS = '<access>';

const PAGE = /^((?:\/[a-z\d][\w.-]*)??\/simple)(?:\/(?!index\.html$)([a-z\d][\w.-]*))?(?:\/|\/index\.html)?$/i;
const FILE = /^(?:\/[a-z\d][\w.-]*)?\/files\/[\da-f]{64}\/(?:[\w.!+-]|%2B|%21)+\.whl(?:\.metadata)?$/i;

/** @typedef {Record<string, { value: string }>} Fields */

/** @param {{ request: { uri: string, headers: Fields } }} event */
// biome-ignore lint/correctness/noUnusedVariables: CloudFront calls it by name.
function handler(event) {
  const request = event.request;
  if (ACCESS !== 'public' && !isAuthorized(request.headers.authorization)) {
    return reply(401, 'Unauthorized', { 'www-authenticate': { value: 'Basic realm="wheels", charset="UTF-8"' } });
  }
  delete request.headers.authorization;

  if (FILE.test(request.uri)) {
    // S3 reads a bare plus as a space.
    request.uri = request.uri.replace(/\+/g, '%2B');
    return request;
  }

  // Nothing but pages and wheels gets through: not the records, the fixtures or a listing of the bucket.
  const page = PAGE.exec(request.uri === '/' ? '/simple' : request.uri);
  if (page === null) return reply(404, 'Not Found', {});
  const folder = page[2] ? `${page[1]}/${page[2].toLowerCase().replace(/[-_.]+/g, '-')}/` : `${page[1]}/`;
  if (request.uri !== folder && request.uri !== `${folder}index.html`) {
    return reply(301, 'Moved Permanently', { location: { value: folder } });
  }
  request.uri = `${folder}index.html`;
  return request;
}

/**
 * Hashes are compared, so neither this code nor the time that the comparison takes gives the password away.
 * @param {{ value: string } | undefined} header
 */
function isAuthorized(header) {
  const basic = /^basic +(\S+)$/i.exec(header ? header.value : '');
  return basic !== null && crypto.createHash('sha256').update(String(basic[1])).digest('hex') === ACCESS;
}

/** @type {(statusCode: number, statusDescription: string, headers: Fields) => object} */
function reply(statusCode, statusDescription, headers) {
  return { statusCode: statusCode, statusDescription: statusDescription, headers: headers };
}
