import { buffer } from 'node:stream/consumers';
import type { Digest } from '../base/digest';
import { CodedError, codeOf, messageOf } from '../base/errors';
import { digestFile } from '../base/hash';
import { type AttemptFolder, workKeys } from '../records/layout';
import { type JobResult, RunnerResult } from '../records/result';
import { Task } from '../records/task';
import { streamFile, writeWhole } from '../store/blobs';
import { createRecord, readRecord } from '../store/records';
import type { Store } from '../store/store';

/**
 * All that a runner can do with the work store: read its task, fetch the inputs that the task names, and store its
 * outputs, its log and its result. On AWS its role allows no more than that.
 */
export class Port {
  private readonly stored = new Map<string, Digest>();

  /** Without an `attempt`, the task is no part of a run, and its outputs are blobs at once. */
  constructor(
    private readonly work: Store,
    private readonly attempt?: AttemptFolder,
  ) {}

  /** A source that lies around the store must leave it out. */
  get location(): string {
    return this.work.location;
  }

  async readTask(): Promise<Task> {
    const task = this.attempt && (await readRecord(this.work, workKeys.task(this.attempt), Task));
    if (!task) throw new CodedError('no-such-run', `${this.location} has no task for this attempt.`);
    return task;
  }

  /** Throws `missing-blob` at the start if the blob is absent, or `damaged-blob` at the end. */
  async *stream({ sha256, size }: Digest, signal?: AbortSignal): AsyncGenerator<Buffer> {
    const key = this.stored.has(sha256) ? this.outputKey(sha256) : workKeys.blob(sha256);
    try {
      yield* streamFile({ store: this.work, key, sha256, size }, signal);
    } catch (cause) {
      if (codeOf(cause) !== 'access-denied') throw cause;
      // S3 tells only those who may list a bucket that a key is absent.
      throw new CodedError('missing-blob', `A file that the job needs may have expired. ${messageOf(cause)}`, {
        cause,
      });
    }
  }

  readonly read = (blob: Digest): Promise<Buffer> => buffer(this.stream(blob));

  fetch(blob: Digest, path: string, signal?: AbortSignal): Promise<void> {
    return writeWhole(this.stream(blob, signal), path);
  }

  /** `known` saves hashing the file twice. The store refuses it if it is wrong. */
  async store(path: string, known?: Digest): Promise<Digest> {
    const { sha256, size } = known ?? (await digestFile(path));
    if (!this.stored.has(sha256)) await this.work.upload(this.outputKey(sha256), { path, sha256, size });
    this.stored.set(sha256, { sha256, size });
    return { sha256, size };
  }

  /** Call it last: the run takes what was stored only once there is a result. */
  async finish(result: JobResult, log?: Digest): Promise<void> {
    const left = { ...result, log, stored: [...this.stored.values()] };
    if (this.attempt) await createRecord(this.work, workKeys.result(this.attempt), RunnerResult, left);
  }

  private outputKey(sha256: string): string {
    return this.attempt ? workKeys.output(this.attempt, sha256) : workKeys.blob(sha256);
  }
}
