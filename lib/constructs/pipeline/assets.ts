import { copyFileSync, mkdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { FileSystem, Stage } from 'aws-cdk-lib';
import { Asset } from 'aws-cdk-lib/aws-s3-assets';
import { DISABLE_ASSET_STAGING_CONTEXT } from 'aws-cdk-lib/cx-api';
import type { Construct } from 'constructs';
import { bindingVariable, type DeploymentFile, type JsonTemplate } from '../../aws/settings';
import type { Deployment } from '../../records/plan';
import { FORMAT } from '../../store/records';
import { listPathFiles } from '../../system/path-files';
import { failSynth, TOKEN_PATTERN } from '../synth';

/** A Lambda function's variables hold 4 KB in all, and an ARN takes about a hundred bytes. */
const MAX_BINDINGS = 32;

const TOKEN = new RegExp(`(${TOKEN_PATTERN})`);

/** A `path` source as a zip, with the same files that a local run would snapshot. */
export function pathAsset(scope: Construct, id: string, folder: string, paths?: readonly string[]): Asset {
  const exclude = [Stage.of(scope)?.assetOutdir ?? []].flat();
  const files = listPathFiles(folder, { paths, exclude });
  if (files.length === 0)
    failSynth(scope, `The source in ${folder} has no files. Check its path, paths and .gitignore.`);
  return withScratch(scope, (path) => {
    for (const file of files) {
      mkdirSync(dirname(join(path, file)), { recursive: true });
      copyFileSync(join(folder, file), join(path, file));
    }
    // The CDK's hash ignores file modes, so it would miss a `chmod +x`.
    const executables = files.filter((file) => statSync(join(path, file)).mode & 0o100);
    const assetHash = FileSystem.fingerprint(path, { extraHash: JSON.stringify(executables) });
    return new Asset(scope, id, { path, assetHash });
  });
}

/** The deployment as a JSON file, and the variables that hold the values of the tokens lifted out of it. */
export function deploymentAsset(
  scope: Construct,
  id: string,
  { description, ...surroundings }: Deployment,
): { asset: Asset; bindings: Record<string, string> } {
  const tokens: string[] = [];
  const file: DeploymentFile = {
    description: liftTokens(description, tokens),
    surroundings: liftTokens(JSON.stringify(surroundings), tokens),
  };
  if (tokens.length > MAX_BINDINGS) {
    failSynth(
      scope,
      `The definition, its channels and its secrets hold ${tokens.length} tokens, but at most ${MAX_BINDINGS} fit. ` +
        'Replace some of the tokens with plain values, or leave secrets to be looked up by name.',
    );
  }
  const asset = withScratch(scope, (folder) => {
    const path = join(folder, 'deployment.json');
    writeFileSync(path, JSON.stringify({ format: FORMAT, ...file }));
    return new Asset(scope, id, { path });
  });
  return { asset, bindings: Object.fromEntries(tokens.map((token, hole) => [bindingVariable(hole), token])) };
}

/** Replaces each token by its place in `tokens`, to which it adds the new ones. */
function liftTokens(json: string, tokens: string[]): JsonTemplate {
  return json.split(TOKEN).map((piece, index) => {
    if (index % 2 === 0) return piece;
    if (!tokens.includes(piece)) tokens.push(piece);
    return tokens.indexOf(piece);
  });
}

function withScratch(scope: Construct, stage: (folder: string) => Asset): Asset {
  const folder = FileSystem.mkdtemp('gpu-wheels-');
  try {
    return stage(folder);
  } finally {
    // With `--no-staging` the assembly points at the folder itself.
    if (!scope.node.tryGetContext(DISABLE_ASSET_STAGING_CONTEXT)) rmSync(folder, { recursive: true, force: true });
  }
}
