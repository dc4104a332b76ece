// Keeps one bundled handler warm in a process of its own, as Lambda does.
const [file, name] = process.argv[2].split('.');
const handler = require(require('node:path').resolve(file))[name];

process.on('message', async ({ id, event, milliseconds }) => {
  const getRemainingTimeInMillis = () => milliseconds;
  try {
    process.send({ id, result: (await handler(event, { getRemainingTimeInMillis })) ?? null });
  } catch (error) {
    process.send({ id, error: { errorType: error.name, errorMessage: error.message } });
  }
});
