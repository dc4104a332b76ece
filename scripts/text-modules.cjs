// The library imports style sheets and Python scripts as text, which esbuild provides for when it bundles.
const { readFileSync } = require('node:fs');

for (const extension of ['.css', '.html', '.py']) {
  require.extensions[extension] = (module, file) => {
    module.exports = readFileSync(file, 'utf8');
  };
}
