import { context } from '../../../cdk.json';
import { devDependencies, peerDependencies } from '../../../package.json';
import { DEFAULT_FILE } from '../options';

/**
 * The hyphen matters: setuptools would take a valid Python name for a second package of a flat layout, and refuse to
 * build.
 */
export const APP_FOLDER = 'cdk-app';

export function stackName(pipeline: string): string {
  const words = pipeline.split(/[^A-Za-z0-9]+/).map((word) => word.replace(/^./, (initial) => initial.toUpperCase()));
  return `${words.join('')}Wheels`;
}

/**
 * The files of a CDK app. Its dependencies leave out cdk-gpu-wheels, since on a registry that name would be someone
 * else's.
 */
export function cdkApp(stack: string): Record<string, string> {
  const json = (value: object): string => `${JSON.stringify(value, null, 2)}\n`;
  const { 'cli-telemetry': _, ...featureFlags } = context;
  const dependencies = { 'aws-cdk': devDependencies['aws-cdk'], ...peerDependencies };
  return {
    'package.json': json({ private: true, dependencies }),
    'cdk.json': json({ app: 'node app.js', context: featureFlags }),
    '.gitignore': 'node_modules\ncdk.out\n',
    'app.js': `const { join } = require('node:path');
const { App, Stack } = require('aws-cdk-lib');
const { PipelineDefinition, WheelPipeline } = require('cdk-gpu-wheels');

const stack = new Stack(new App(), '${stack}');

new WheelPipeline(stack, 'Pipeline', {
  definition: PipelineDefinition.fromFile(join(__dirname, '..', '${DEFAULT_FILE}')),
});
`,
  };
}
