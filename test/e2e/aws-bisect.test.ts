// `bisect --stack`, by a user who has only the pipeline's grants, against the synthesised stack.
import { basename, dirname } from 'node:path';
import { Topic } from 'aws-cdk-lib/aws-sns';
import { Account } from '../support/aws/account';
import { refusedOf } from '../support/aws/gateway';
import { newPipeline, newStack } from '../support/aws/synth';
import { makeRepository } from '../support/git';
import { useMoto } from '../support/moto';
import { serveGit } from '../support/servers';
import { addUser, asUser } from './aws-user';

const moto = useMoto();

test('the probes are executions, which publish nothing and send no notice', async () => {
  const repository = makeRepository({ answer: '42' });
  const server = await serveGit(dirname(repository.folder));
  const stack = newStack();
  const spec = {
    sources: { core: { url: `${server.url}/${basename(repository.folder)}` } },
    fixtures: { unit: { source: 'core', compute: 'cpu-small', command: 'grep 42 answer > "$OUTPUT_DIR/found"' } },
    wheels: undefined,
    tests: undefined,
  };
  addUser(stack, newPipeline(stack, spec, { notificationTopic: new Topic(stack, 'Topic') }));
  const account = await Account.deploy(moto, stack);
  try {
    expect(await account.execute()).toMatchObject({ status: 'SUCCEEDED' });
    const [, guilty] = [{ notes: '1' }, { answer: '43' }].map((change) => repository.commit(change));
    expect(await account.execute()).toMatchObject({ status: 'FAILED' });
    expect(account.notices).toMatchObject([{ Message: expect.stringContaining('Since it last passed') }]);
    const channel = await account.list('ChannelNightly');

    const { stdout, stderr } = await asUser(account, 'bisect', '--json').ended;
    await Promise.all(account.started);
    expect(refusedOf(account.gateway.calls)).toEqual([]);
    expect({ ...JSON.parse(stdout), stderr }).toMatchObject({ status: 'found', culprit: { name: 'core', to: guilty } });
    expect(await account.list('ChannelNightly')).toEqual(channel);
    expect(account.gateway.calls.filter(({ action }) => action === 'sns:Publish')).toHaveLength(1);
  } finally {
    await account.close();
  }
}, 600_000);
