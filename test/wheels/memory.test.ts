import { join } from 'node:path';
import { bundleScript } from '../support/bundle';
import { pythonTool, tempFolder } from '../support/paths';
import { mustRun } from '../support/programs';
import { serve } from '../support/servers';

const MAKE_WHEEL = `
import base64, hashlib, sys, zipfile
block = bytes(1 << 20)
files = {
    "big/stored.bin": [block] * 300,
    "big/deflated.bin": [block] * 300,
    "big-1.dist-info/METADATA": [b"Name: big\\nVersion: 1\\n"],
    "big-1.dist-info/WHEEL": [b"Wheel-Version: 1.0\\n"],
}
with zipfile.ZipFile(sys.argv[1], "w", compresslevel=1) as wheel:
    record = ""
    for name, blocks in files.items():
        wheel.compression = zipfile.ZIP_DEFLATED if "deflated" in name else zipfile.ZIP_STORED
        digest = hashlib.sha256()
        with wheel.open(name, "w", force_zip64=True) as file:
            for each in blocks:
                file.write(each)
                digest.update(each)
        record += f"{name},sha256={base64.urlsafe_b64encode(digest.digest()).decode()},\\n"
    wheel.writestr("big-1.dist-info/RECORD", record)
`;

test('a wheel larger than 256 MiB is stamped, checked and stored in less than that', async () => {
  const folder = tempFolder();
  const wheel = join(folder, 'big-1-py3-none-any.whl');
  await mustRun(pythonTool('python'), ['-c', MAKE_WHEEL, wheel]);
  // moto would keep the upload in memory, so S3 is played by a server that only counts.
  let received = 0;
  const { url: AWS_ENDPOINT_URL } = await serve((request, response) => {
    request.on('data', (chunk) => {
      received += request.method === 'PUT' ? chunk.length : 0;
    });
    request.on('end', () => response.end('<Result><UploadId>1</UploadId></Result>'));
  });
  const script = await bundleScript(`
    import { openStore } from './lib/store/open';
    import { inspectWheel, stampWheel } from './lib/wheels';
    (async () => {
      const [, , wheel, folder] = process.argv;
      const path = await stampWheel(wheel, { mode: 'dev', time: new Date(0) }, folder);
      const { info } = await inspectWheel(path);
      await openStore(folder).upload('blob', { path, ...info });
      await openStore('s3://bucket').copy('blob', { store: openStore(folder), key: 'blob', ...info });
      console.log(JSON.stringify({ size: info.size, peak: process.resourceUsage().maxRSS * 1024 }));
    })();`);
  // maxRSS counts what a process held before its exec, so a small shell stands between this large one and the script.
  const command = ['-c', '"$@"; exit', 'sh', process.execPath, script, wheel, folder];
  const { size, peak } = JSON.parse(await mustRun('sh', command, { env: { AWS_ENDPOINT_URL } }));
  expect(size).toBeGreaterThan(300 * 2 ** 20);
  expect(received).toBe(size);
  expect(peak).toBeLessThan(256 * 2 ** 20);
});
