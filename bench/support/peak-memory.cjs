// Preloaded with `node --require`, it ends the program's stderr with its peak resident memory.
const { existsSync, readFileSync, writeSync } = require('node:fs');

process.on('exit', () => {
  // On Linux, maxRSS starts from the size of the process that forked us.
  const status = existsSync('/proc/self/status') ? readFileSync('/proc/self/status', 'utf8') : '';
  const kibibytes = Number(/VmHWM:\s*(\d+)/.exec(status)?.[1] ?? process.resourceUsage().maxRSS);
  writeSync(2, `peak memory: ${Math.ceil(kibibytes / 1024)} MiB\n`);
});
