/** @type {import('jest').Config} */
module.exports = {
  roots: ['<rootDir>/test'],
  testMatch: ['**/*.test.ts'],
  transform: {
    '\\.ts$': ['@swc/jest', { jsc: { target: 'es2022' } }],
    '\\.(py|css|html|txt)$': '<rootDir>/test/support/text-transform.js',
  },
  // TypeScript wants `import()` to name the file that it would emit.
  moduleNameMapper: { '^(\\./commands/.*)\\.js$': '$1' },
  setupFiles: ['<rootDir>/test/support/environment.ts'],
  testTimeout: 240_000,
  // Most tests wait for pip, git or a container, so no core need be kept free for jest itself.
  maxWorkers: '100%',
};
