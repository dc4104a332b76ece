// `tally.mjs RESULTS FAILED_CHECKS JEST_STATUS` ends a CI run. A skip is a failure: CI installs all that tests need.
import { existsSync, readFileSync } from 'node:fs';

const [file = '', failedChecks, jestStatus] = process.argv.slice(2);
/** @type {Record<string, number | undefined>} */
const counts = existsSync(file) ? JSON.parse(readFileSync(file, 'utf8')) : {};
const { numPassedTests: passed = 0, numFailedTests = 0, numRuntimeErrorTestSuites = 0 } = counts;
const skipped = (counts.numPendingTests ?? 0) + (counts.numTodoTests ?? 0);
const brokenTests = Math.max(numFailedTests + numRuntimeErrorTestSuites, jestStatus === '0' && passed > 0 ? 0 : 1);
const failed = brokenTests + skipped + Number(failedChecks);

if (skipped > 0) console.log(`${skipped} tests were skipped, and count as failures.`);
console.log(`${passed} passed, ${failed} failed`);
process.exitCode = failed > 0 ? 1 : 0;
