import { CodedError } from '../base/errors';
import type { RunContext } from '../records/layout';
import { openStore } from '../store/open';
import { type StepEnvironment, Targets } from './settings';

/** The part of a Lambda function's second argument that we use. */
export interface Invocation {
  getRemainingTimeInMillis(): number;
}

export function variable(name: string): string {
  const value = process.env[name];
  if (value === undefined)
    throw new CodedError('environment', `The Lambda function lacks the environment variable ${name}.`);
  return value;
}

export const setting: (name: keyof StepEnvironment) => string = variable;

export function runContext(): RunContext {
  return { work: openStore(setting('WORK_STORE')), openStore, now: () => new Date() };
}

/** The resource that the stack has made for each of a backend's machines, by `targetNameOf` the machine. */
export function targets(backend: string): ReadonlyMap<string, string> {
  return new Map(Object.entries(Targets.parse(JSON.parse(setting('TARGETS')))[backend] ?? {}));
}
