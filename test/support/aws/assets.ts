import { readdirSync, readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { PutObjectCommand, type S3Client } from '@aws-sdk/client-s3';
import { ZipFile } from 'yazl';
import type { ResolvedStack } from './resolve';

/** Uploads the file assets of an assembly as `cdk deploy` does, and gives each one's path by `bucket/key`. */
export async function publishAssets(s3: S3Client, assembly: string, stack: ResolvedStack) {
  const paths = new Map<string, string>();
  const { files } = JSON.parse(readFileSync(join(assembly, 'GpuWheels.assets.json'), 'utf8'));
  for (const { source, destinations } of Object.values<any>(files)) {
    const { bucketName, objectKey: Key } = Object.values<any>(destinations)[0];
    const Bucket = stack.resolve({ 'Fn::Sub': bucketName });
    const path = join(assembly, source.path);
    const Body = source.packaging === 'zip' ? await zip(path) : readFileSync(path);
    await s3.send(new PutObjectCommand({ Bucket, Key, Body }));
    paths.set(`${Bucket}/${Key}`, path);
  }
  return paths;
}

function zip(folder: string) {
  const archive = new ZipFile();
  for (const entry of readdirSync(folder, { recursive: true, withFileTypes: true })) {
    const path = join(entry.parentPath, entry.name);
    if (entry.isFile()) archive.addFile(path, relative(folder, path), { compress: false });
  }
  archive.end();
  return buffer(archive.outputStream);
}
