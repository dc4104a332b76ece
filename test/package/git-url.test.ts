import { cpSync, existsSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT, tempFolder } from '../support/paths';
import { mustRun } from '../support/programs';
import { expectQuickstartToPass, installInEmptyApp, resourceTypes, SLOW, synthesiseExample } from './installed';

/** The working tree as a repository of its own, so that changes are tested before they are committed. */
async function commitWorkingTree() {
  const repository = tempFolder();
  const files = await mustRun('git', ['ls-files', '-z', '--cached', '--others', '--exclude-standard'], { cwd: ROOT });
  for (const file of files.split('\0').filter((file) => file && existsSync(join(ROOT, file)))) {
    cpSync(join(ROOT, file), join(repository, file));
  }
  const commit = 'git init -q && git add -f . && git -c user.name=test -c user.email=test@example.com commit -qm test';
  await mustRun('sh', ['-c', commit], { cwd: repository });
  return repository;
}

test(
  'installed from a git URL, the package builds itself, synthesises and runs the quickstart',
  async () => {
    const app = await installInEmptyApp(`git+file://${await commitWorkingTree()}`);
    expect(resourceTypes(await synthesiseExample(app))).toContain('AWS::StepFunctions::StateMachine');
    await expectQuickstartToPass(app);
  },
  SLOW,
);
