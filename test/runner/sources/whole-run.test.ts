import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { COMMIT_TIME, git, makeRepository } from '../../support/git';
import { tempFolder } from '../../support/paths';
import { gpuWheels } from '../../support/programs';
import { serveGit } from '../../support/servers';

test('a run gives its job a private and a relative repository, and the token is nowhere in all that it leaves', async () => {
  const TOKEN = 'ghp_never-to-be-seen';
  const served = tempFolder();
  const commit = makeRepository({ file: 'private' }, join(served, 'rules')).git('rev-parse', 'HEAD');
  const server = await serveGit(served, `x-access-token:${TOKEN}`);
  const folder = tempFolder({
    'ci/pipeline.yaml': `
name: tokens
sources:
  core: { url: ../core }
  rules: { url: "${server.url}/rules", secret: ci/github-token }
fixtures:
  look:
    compute: cpu-small
    source: core
    extraSources: [rules]
    command: |
      echo "saw $(git describe --tags --dirty) $SOURCE_DATE_EPOCH $(cat "$RULES_DIR/file") $RULES_COMMIT"
      env > "$OUTPUT_DIR/env"
      git -C "$RULES_DIR" config --list > "$OUTPUT_DIR/config"
`,
  });
  makeRepository({ file: 'core' }, join(folder, 'core')).git('tag', 'v1.2');

  const store = tempFolder();
  const { code, stdout, stderr } = await gpuWheels(
    ['run', join(folder, 'ci/pipeline.yaml'), '--store', store, '--json'],
    {
      env: { CI_GITHUB_TOKEN: TOKEN },
    },
  );
  expect({ code, stderr }).toMatchObject({ code: 0 });

  const stored = readdirSync(store, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => readFileSync(join(entry.parentPath, entry.name)))
    .map((bytes) => (bytes[0] === 0x1f ? gunzipSync(bytes) : bytes));
  const everything = [stdout, stderr, ...stored].join('\n');
  for (const text of [
    `saw v1.2 ${COMMIT_TIME} private ${commit}`,
    'RULES_DIR=',
    `remote.origin.url=${server.url}/rules`,
  ]) {
    expect(everything.includes(text) && text).toBe(text);
  }
  expect(everything.includes(TOKEN)).toBe(false);
});

test("the warning of a shallow clone reaches the job's result and the run's", async () => {
  const folder = tempFolder({
    'pipeline.yaml': `
name: shallow
sources: { core: { url: ./shallow } }
fixtures: { look: { compute: cpu-small, source: core, command: 'touch "$OUTPUT_DIR/seen"' } }
`,
    calls: '',
  });
  const full = makeRepository({ a: '1' });
  full.commit({ a: '2' });
  git(folder, 'clone', '--depth=1', full.url, 'shallow');
  // A wrong fetch from a shallow clone starts fetches without end, so this git stops answering.
  const capped = `echo >> ${folder}/calls; [ $(wc -l < ${folder}/calls) -lt 20 ] && git upload-pack`;
  git(folder, 'config', '--file', '.gitconfig', 'remote.origin.uploadpack', capped);

  const { stdout } = await gpuWheels(['run', join(folder, 'pipeline.yaml'), '--store', tempFolder(), '--json'], {
    env: { HOME: folder },
  });
  expect(JSON.parse(stdout)).toMatchObject({
    warnings: [expect.stringMatching(/^prepare: .*tags may be missing.*\[shallow-source\]$/)],
    jobs: [{ id: 'prepare', warnings: [{ code: 'shallow-source' }] }, { id: 'look' }],
  });
});
