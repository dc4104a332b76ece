// Why a job has to run, for `gpu-wheels plan`.

import { memberOf } from '../../base/collections';
import { firstOf } from '../../base/text';
import type { JobTask } from '../../records/task';
import { changedInputs } from './keys';
import type { OpenedFiles } from './opened';
import type { LastRun } from './passes';

const FILES_NAMED = 3;

export interface Why {
  readonly reason: string;
  /** The inputs that differ from the last time that the cell ran. */
  readonly changed: readonly string[];
  /** By source, the files that make it run again. */
  readonly files?: Readonly<Record<string, readonly string[]>>;
}

export async function explainRun(task: JobTask, last: LastRun | undefined, opened: OpenedFiles): Promise<Why> {
  const differing = last ? changedInputs(last.inputs, task.keys.inputs) : [];
  const causes = new Map<string, string>();
  const files = new Map<string, readonly string[]>();
  for (const input of differing) {
    const name = /^source (.+)/.exec(input)?.[1];
    const change = name && (await opened.change(task, name, memberOf(last?.sources, name), last?.opened));
    if (!change) causes.set(input, input);
    else if (change.files.length > 0) {
      causes.set(input, `${input} (${firstOf(change.files, FILES_NAMED)})`);
      files.set(name, change.files);
    } else if (change.read) causes.set(input, `${input} (the job reads its ${change.read})`);
  }
  const changed = [...causes.keys()];
  const saving = task.compiled ? ' Nothing is compiled again.' : '';
  if (changed.length > 0) {
    const reason = `Changed: ${[...causes.values()].join(', ')}.${saving}`;
    return { reason, changed, ...(files.size > 0 && { files: Object.fromEntries(files) }) };
  }
  if (!last?.passed) return { reason: `${last ? 'It failed last time.' : 'It has not run before.'}${saving}`, changed };
  if (task.compiled) return { reason: `Its wheels need a new stamp.${saving}`, changed };
  return { reason: `Its last pass has lapsed${differing.length > 0 ? ', or was on another branch' : ''}.`, changed };
}
