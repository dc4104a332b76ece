import { peerDependencies } from '../../package.json';
import { tempFolder } from '../support/paths';
import { mustRun } from '../support/programs';

export const SLOW = 1_200_000;

/** The oldest version of each peer that the package claims to work with. */
export const oldest = (peer: keyof typeof peerDependencies) => peerDependencies[peer].replace('^', '');

/** An app outside the checkout that has the package and its peers, and nothing else. */
export async function installInEmptyApp(source: string) {
  const app = tempFolder({ 'package.json': '{ "private": true }' });
  const peers = (['aws-cdk-lib', 'constructs'] as const).map((peer) => `${peer}@${oldest(peer)}`);
  const env = { NODE_EXTRA_CA_CERTS: process.env.NPM_EXTRA_CA_CERTS || undefined };
  await mustRun('npm', ['install', '--prefer-offline', '--no-audit', source, ...peers], { cwd: app, env });
  return app;
}
