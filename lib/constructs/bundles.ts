import { dirname, join } from 'node:path';

/** A program that was bundled when the package was built, such as `runner` or `lambda/plan`. */
export function bundleFolder(name: string): string {
  return join(dirname(require.resolve('cdk-gpu-wheels/package.json')), 'dist', name);
}
