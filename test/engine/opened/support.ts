// Whole runs in this process, with the real runner, over a git repository that the test goes on changing.

import { join } from 'node:path';
import { stringify } from 'yaml';
import { Channel } from '../../../lib/channel/channel';
import { parsePipeline } from '../../../lib/config/validate';
import { driveRun } from '../../../lib/engine/drive';
import { forecast } from '../../../lib/engine/forecast';
import { draftPlan, plan } from '../../../lib/plan/plan';
import type { RunInput } from '../../../lib/records/input';
import type { Deployment } from '../../../lib/records/plan';
import type { RunSummary } from '../../../lib/records/summary';
import { renderHtml } from '../../../lib/report/page';
import { performTask, runTask } from '../../../lib/runner/task';
import { openStore } from '../../../lib/store/open';
import { HISTORY } from '../../../lib/triage/history';
import { hostEnv } from '../../runner/jobs';
import { makeRepository } from '../../support/git';
import { tempFolder } from '../../support/paths';

let runs = 0;

/** Fixture jobs that each leave what their command prints. */
export function readers(commands: Record<string, string>, more: object = {}) {
  const job = (name: string, command: string) => ({
    compute: 'cpu-small',
    source: 'core',
    command: `{ ${command}\n} >"$OUTPUT_DIR/${name}"`,
    ...more,
  });
  return {
    fixtures: Object.fromEntries(Object.entries(commands).map(([name, command]) => [name, job(name, command)])),
  };
}

export function project(files: Record<string, string>, jobs: object, env: NodeJS.ProcessEnv = {}) {
  const repository = makeRepository(files);
  const description = stringify({ name: 'demo', sources: { core: { url: repository.url } }, ...jobs });
  const pipeline = parsePipeline(description, 'pipeline.yaml');
  const own = tempFolder();
  const options = { env: hostEnv(env) };
  const contextOf = (store: string) => ({ work: openStore(store), openStore, now: () => new Date() });
  const deploymentOf = (store: string): Deployment => ({
    host: 'local',
    description: pipeline.text,
    pathSources: {},
    channels: Object.fromEntries(
      [...pipeline.channels.keys()].map((name) => [name, { location: join(store, 'channels', name) }]),
    ),
    secrets: {},
    untrusted: false,
    cpuOnly: false,
  });
  return {
    ...repository,
    work: openStore(own),
    channel: (name: string) => new Channel(openStore(join(own, 'channels', name))),
    async run(input: RunInput = {}, store = own) {
      const [context, runId] = [contextOf(store), `run-${++runs}`];
      await plan(context, { runId, deployment: deploymentOf(store), input });
      return driveRun(context, runId, {
        ...HISTORY,
        lanes: 2,
        renderReport: renderHtml,
        perform: (address) => runTask(context.work, address, options),
      });
    },
    async forecast() {
      const context = contextOf(own);
      const draft = await draftPlan(context, { runId: 'plan', deployment: deploymentOf(own), input: {} });
      return forecast(context, draft, (task) => performTask(context.work, task, options));
    },
  };
}

/** The jobs that had a machine, in a run that passed. */
export function ran({ status, reason, jobs }: RunSummary): string[] {
  if (status !== 'passed') throw new Error(`${reason}\n${jobs.map(({ result }) => result?.logTail ?? '').join('')}`);
  return jobs.flatMap(({ id, status }) => (id !== 'prepare' && status === 'passed' ? id : [])).sort();
}
