import * as z from 'zod';
import { CodedError } from '../base/errors';
import type { RunContext } from '../run/context';
import { openStore } from '../store/open';
import type { StepEnvironment } from './settings';

/** The part of a Lambda function's second argument that we use. */
export interface Invocation {
  getRemainingTimeInMillis(): number;
}

export function variable(name: string): string {
  const value = process.env[name];
  if (value === undefined) throw new CodedError('environment', `The function has no variable ${name}.`);
  return value;
}

export const setting: (name: keyof StepEnvironment) => string = variable;

export function engineContext(): RunContext {
  return { work: openStore(setting('WORK_STORE')), openStore, now: () => new Date() };
}

/** Each compute, and `prepare`, to the name of its CodeBuild project. */
export function projects(): ReadonlyMap<string, string> {
  return new Map(Object.entries(z.record(z.string(), z.string()).parse(JSON.parse(setting('PROJECTS')))));
}
