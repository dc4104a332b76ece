// `npm run test:unit`: the tests that need no build, no Python tool, no container and no browser.
const FOLDERS = ['aws', 'base', 'config', 'engine', 'plan', 'records', 'report', 'triage', 'wheels'];

module.exports = {
  ...require('./jest.config'),
  maxWorkers: '100%',
  testMatch: FOLDERS.map((folder) => `<rootDir>/test/${folder}/**/*.test.ts`),
  // These need one of those, or try so many cases that they take many seconds.
  testPathIgnorePatterns: ['<rootDir>/test/.*/slow/'],
};
