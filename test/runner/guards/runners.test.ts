// The JUnit files of real test runners other than pytest.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { addJunit } from '../../../lib/runner/guards/junit';
import { Tally } from '../../../lib/runner/guards/tests';
import { tempFolder } from '../../support/paths';
import { mustRun, run } from '../../support/programs';
import { testTools } from './support';

async function count(command: string, cwd: string) {
  const junit = tempFolder();
  await run('sh', ['-c', command], { cwd, env: { JUNIT_DIR: junit } });
  const tally = new Tally();
  await addJunit(junit, tally);
  return tally.total(String);
}

const hasGoogletest = existsSync('/usr/include/gtest/gtest.h');
if (!hasGoogletest)
  process.stderr.write('Notice: googletest is not installed, so the tests of its files are skipped.\n');

(hasGoogletest ? describe : describe.skip)('googletest', () => {
  const folder = tempFolder({
    'kernels.cc': `#include <gtest/gtest.h>
struct Gpu : testing::Environment { void SetUp() override { if (getenv("NO_GPU")) GTEST_SKIP(); } };
auto* gpu = testing::AddGlobalTestEnvironment(new Gpu);
TEST(Kernels, Add) { EXPECT_EQ(2, 1 + 1); }
TEST(Kernels, Peer) { GTEST_SKIP() << "needs two GPUs"; }
TEST(Kernels, DISABLED_Later) {}
`,
    'CTestTestfile.cmake': `add_test(passes ./kernels)
add_test(idle env NO_GPU=1 ./kernels)
add_test(fails false)
add_test(unbuilt ./nothing)
add_test(skips sh -c "exit 77")
set_tests_properties(skips PROPERTIES SKIP_RETURN_CODE 77)
add_test(off true)
set_tests_properties(off PROPERTIES DISABLED TRUE)
`,
  });
  beforeAll(() =>
    mustRun('c++', ['kernels.cc', '-o', 'kernels', '-lgtest', '-lgtest_main', '-pthread'], { cwd: folder }),
  );

  test('counts the cases that ran', async () => {
    const tests = await count('./kernels --gtest_output=xml:$JUNIT_DIR/', folder);
    expect(tests).toMatchObject({ passed: 1, skipped: 2, skipReasons: [{ reason: 'needs two GPUs', count: 1 }] });
  });

  test.each(['UTC', 'PST8'])(
    'passes nothing after a skip in a global environment, in the time zone %s',
    async (zone) => {
      const tests = await count(`TZ=${zone} NO_GPU=1 ./kernels --gtest_output=xml:$JUNIT_DIR/`, folder);
      expect(tests).toMatchObject({ passed: 0, failed: 0, skipped: 3 });
    },
  );

  test('under ctest, a program that is missing has failed, and one that ran nothing was skipped', async () => {
    const tests = await count('ctest --output-junit $JUNIT_DIR/ctest.xml', folder);
    expect(tests).toMatchObject({
      passed: 1,
      failed: 2,
      skipped: 3,
      failures: [{ name: 'fails' }, { name: 'unbuilt' }],
    });
  });
});

test('unittest, through xmlrunner', async () => {
  const folder = tempFolder({
    'test_a.py': `import unittest
class Kernels(unittest.TestCase):
    def test_adds(self): pass
    def test_fails(self): self.assertEqual(1, 2)
    @unittest.skip("no GPU")
    def test_skips(self): pass
class Broken(unittest.TestCase):
    setUpClass = classmethod(lambda cls: 1 / 0)
    def test_never(self): pass
`,
  });
  const tests = await count(`${join(await testTools(), 'python')} -m xmlrunner -o $JUNIT_DIR test_a`, folder);
  expect(tests).toMatchObject({ passed: 1, failed: 2, skipped: 1, skipReasons: [{ reason: 'no GPU', count: 1 }] });
});
