import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { App, Stack, type StackProps } from 'aws-cdk-lib';
import { Template } from 'aws-cdk-lib/assertions';
import { PipelineDefinition, type PipelineSpec, WheelPipeline, type WheelPipelineProps } from '../../../lib';
import { bindingVariable, fillTemplate, type JsonTemplate } from '../../../lib/aws/settings';
import { tempFolder } from '../paths';
import { ResolvedStack } from './resolve';

/** One wheel on the default CPU machine, and one test on the default GPU machine. */
export const SPEC: PipelineSpec = {
  name: 'demo',
  sources: { core: { url: 'https://github.com/example/core.git' } },
  wheels: { core: { source: 'core', module: 'core' } },
  tests: { unit: { source: 'core', command: 'python -m pytest' } },
};

export function newStack(props?: StackProps) {
  return new Stack(new App({ outdir: tempFolder(), analyticsReporting: false }), 'GpuWheels', props);
}

/** A pipeline of `SPEC` with `changes`. */
export function newPipeline(
  stack: Stack,
  changes: Partial<PipelineSpec> = {},
  props: Partial<WheelPipelineProps> = {},
) {
  const definition = props.definition ?? PipelineDefinition.fromSpec({ ...SPEC, ...changes });
  return new WheelPipeline(stack, 'Pipeline', { ...props, definition });
}

export const templateOf = (stack: Stack) => Template.fromStack(stack);

/** The template with its intrinsics resolved. */
export const resolved = (stack: Stack, parameters?: Record<string, string>) =>
  new ResolvedStack(templateOf(stack).toJSON(), parameters);

/** The files of the asset that has this key. */
export function assetPath(stack: Stack, key: string) {
  const { directory } = (stack.node.root as App).synth();
  const { files } = JSON.parse(readFileSync(join(directory, 'GpuWheels.assets.json'), 'utf8'));
  return join(directory, files[key.replace(/.*\/|\.\w+$/g, '')].source.path);
}

/** What Plan will make of its file asset and its variables. */
export function deploymentOf(stack: Stack, parameters?: Record<string, string>) {
  const { Variables } = resolved(stack, parameters).find('AWS::Lambda::Function', 'Plan').Properties.Environment;
  const file = JSON.parse(readFileSync(assetPath(stack, Variables.DEPLOYMENT_KEY), 'utf8'));
  const fill = (template: JsonTemplate) => fillTemplate(template, (hole) => Variables[bindingVariable(hole)]);
  return { ...JSON.parse(fill(file.surroundings)), description: fill(file.description) };
}
