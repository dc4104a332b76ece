/** @type {import('jest').Config} */
module.exports = {
  roots: ['<rootDir>/test'],
  testMatch: ['**/*.test.ts'],
  transform: {
    '\\.ts$': ['@swc/jest', { jsc: { target: 'es2022' } }],
    '\\.(py|css|html|txt)$': '<rootDir>/test/support/text-transform.js',
  },
  // TypeScript wants `import()` to name the file that it would emit.
  moduleNameMapper: { '^(\\./commands/.*|\\./aws-host|\\.\\./doctor/aws-checks)\\.js$': '$1' },
  globalSetup: '<rootDir>/test/support/user-cache.js',
  setupFiles: ['<rootDir>/test/support/environment.ts'],
  // Looking up a global is slow in jest's sandbox, so each module gets the common ones as arguments.
  // `Map` cannot be one, since the CDK declares a class of that name.
  sandboxInjectedGlobals: ['Array', 'JSON', 'Math', 'Number', 'Object', 'Promise', 'Set', 'String', 'Symbol'],
  testSequencer: '<rootDir>/test/support/longest-first.js',
  testTimeout: 240_000,
  // Many tests wait for a server or a container, so it takes more workers than cores to keep the cores busy.
  maxWorkers: require('node:os').availableParallelism() + 1,
};
