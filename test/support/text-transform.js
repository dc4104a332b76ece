// Does for jest what esbuild's `text` loader does for the bundles.
module.exports = { process: (text) => ({ code: `module.exports = ${JSON.stringify(text)};` }) };
