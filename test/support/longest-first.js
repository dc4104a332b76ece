// With no times from an earlier run, jest starts the largest files first. Our longest tests are in small files, and
// would run at the end with most cores idle.
const Sequencer = require('@jest/test-sequencer').default;

const isLong = ({ path }) => /\/test\/(package|e2e|examples|docs)\//.test(path);

module.exports = class LongestFirst extends Sequencer {
  sort(tests) {
    return super.sort(tests).sort((a, b) => isLong(b) - isLong(a));
  }
};
