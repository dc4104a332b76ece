import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { CreateBucketCommand, S3Client } from '@aws-sdk/client-s3';
import { pythonTool } from './paths';
import { start } from './programs';

/** Runs a moto server for the tests of one file, and points `AWS_ENDPOINT_URL` at it. */
export function useMoto() {
  let server: ReturnType<typeof start>;
  const moto = {
    endpoint: '',
    s3: () => new S3Client({ forcePathStyle: true }),
    async newBucket() {
      const Bucket = `test-${randomUUID()}`;
      await moto.s3().send(new CreateBucketCommand({ Bucket }));
      return Bucket;
    },
  };

  beforeAll(async () => {
    server = start(pythonTool('python'), [join(__dirname, 'atomic_moto.py'), '--host', '127.0.0.1', '--port', '0']);
    const port = await new Promise((resolve, reject) => {
      server.ended.then(({ stderr }) => reject(new Error(`moto did not start:\n${stderr}`)), reject);
      server.child.stderr.on('data', function findPort() {
        const match = /Running on http:\/\/127\.0\.0\.1:(\d+)/.exec(server.output.stderr);
        if (!match) return;
        server.child.stderr.off('data', findPort);
        resolve(match[1]);
      });
    });
    moto.endpoint = `http://localhost:${port}`;
    process.env.AWS_ENDPOINT_URL = moto.endpoint;
  });

  afterAll(async () => {
    server.child.kill('SIGKILL');
    await server.ended;
  });

  return moto;
}
