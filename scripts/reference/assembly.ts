// The public types, as jsii compiled them, with their comments.
import * as jsii from '@jsii/spec';

export const types = Object.values(jsii.loadAssemblyFromPath('.', false).types ?? {});

export function prose({ docs }: jsii.Documentable): string {
  return [docs?.summary, docs?.remarks].filter(Boolean).join('\n\n');
}

export function defaultOf({ optional, docs }: jsii.Property): string {
  return optional ? (docs?.default?.replace(/^- /, '').replace(/^(["'])(.*)\1$/, '`$2`') ?? 'none') : 'required';
}

export function shortName(fqn: string): string {
  return fqn.replace(/^[^.]+\.(aws_)?/, '');
}
