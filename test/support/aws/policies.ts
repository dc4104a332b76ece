import type { ResolvedStack } from './resolve';

const matches = (patterns: string | string[], text: string) =>
  [patterns].flat().some((pattern) => {
    const source = pattern.replace(/[.+^${}()|[\]\\]/g, '\\$&');
    return new RegExp(`^${source.replaceAll('*', '.*').replaceAll('?', '.')}$`, 's').test(text);
  });

/** The statements of every policy of a role, by its name. */
export function statementsOf(stack: ResolvedStack, role: string): any[] {
  const { Policies = [], ManagedPolicyArns = [] } = stack
    .all('AWS::IAM::Role')
    .find(({ name }) => name === role)!.Properties;
  if (ManagedPolicyArns.length > 0) throw new Error(`${role} has a managed policy, which this check cannot read`);
  const attached = [...stack.all('AWS::IAM::Policy'), ...stack.all('AWS::IAM::ManagedPolicy')]
    .map(({ Properties }) => Properties)
    .filter(({ Roles }) => Roles.includes(role));
  return [...Policies, ...attached].flatMap(({ PolicyDocument }) => PolicyDocument.Statement);
}

export function allows(stack: ResolvedStack, role: string, action: string, resource: string) {
  return statementsOf(stack, role).some(({ Effect, Action, Resource, ...rest }) => {
    if (Effect !== 'Allow' || Object.keys(rest).length > 0) throw new Error(`This check cannot read ${role}'s policy`);
    return matches(Action, action) && matches(Resource, resource);
  });
}

/** Whether the role whose logical id holds `part` may do this. */
export const may = (stack: ResolvedStack, part: string, action: string, resource: string) =>
  allows(stack, stack.find('AWS::IAM::Role', part).name, action, resource);
