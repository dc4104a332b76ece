import { statSync } from 'node:fs';
import { join } from 'node:path';
import { inspectWheel } from '../../../lib/wheels/audit';
import { makeContainer, writeLongWheel } from '../../support/binaries';
import { bundleScript } from '../../support/bundle';
import { runMeasured } from '../../support/measured';
import { pythonTool, tempFolder } from '../../support/paths';
import { CLI, mustRun } from '../../support/programs';
import { serve } from '../../support/servers';

const MAKE_WHEEL = `
import base64, hashlib, sys, zipfile
files = eval(sys.argv[2])
files["big-1.dist-info/METADATA"] = [b"Name: big\\nVersion: 1\\n"]
files["big-1.dist-info/WHEEL"] = [b"Wheel-Version: 1.0\\n"]
with open(sys.argv[1], "wb") as target:
    target.seek(int(sys.argv[3]))
    with zipfile.ZipFile(target, "w", compresslevel=1) as wheel:
        record = []
        for name, blocks in files.items():
            wheel.compression = zipfile.ZIP_DEFLATED if "deflated" in name else zipfile.ZIP_STORED
            digest = hashlib.sha256()
            with wheel.open(name, "w", force_zip64=True) as file:
                for each in blocks:
                    file.write(each)
                    digest.update(each)
            record.append(f"{name},sha256={base64.urlsafe_b64encode(digest.digest()).decode()},\\n")
        wheel.writestr("big-1.dist-info/RECORD", "".join(record))
`;

/** `files` is a Python dict of names to lists of bytes. The archive starts after a hole, which takes no disk. */
async function bigWheel(files: string, hole = 0) {
  const wheel = join(tempFolder(), 'big-1-py3-none-any.whl');
  await mustRun(pythonTool('python'), ['-c', MAKE_WHEEL, wheel, files, String(hole)]);
  return wheel;
}

/** Gives what `code` returns, in a process of its own that has `wheel`, `stamp` and a `folder` to write to. */
async function within256MiB(wheel: string, code: string, env?: NodeJS.ProcessEnv) {
  const script = await bundleScript(`
    import { openStore } from './lib/store/open';
    import { inspectWheel } from './lib/wheels/audit';
    import { markWheel } from './lib/wheels/mark';
    const [, , wheel, folder] = process.argv;
    const stamp = { mode: 'dev', time: new Date(0) };
    (async () => { ${code} })().then((answer) => console.log(JSON.stringify(answer)));`);
  const { stdout, stderr, mebibytes } = await runMeasured([script, wheel, tempFolder()], { env });
  expect(stderr).toBe('');
  expect(mebibytes).toBeLessThan(256);
  return JSON.parse(stdout);
}

const STAMP = 'return markWheel(wheel, { stamp }, folder)';
const STAMPED = /big-2.dev19700101000000-py3-none-any.whl$/;

test('a wheel larger than 256 MiB is stamped, checked and stored in less than that', async () => {
  const wheel = await bigWheel('{f"big/{kind}.bin": [bytes(1 << 20)] * 300 for kind in ["stored", "deflated"]}');
  // moto would keep the upload in memory, so S3 is played by a server that only counts.
  let received = 0;
  const { url: AWS_ENDPOINT_URL } = await serve((request, response) => {
    request.on('data', (chunk) => {
      received += request.method === 'PUT' ? chunk.length : 0;
    });
    request.on('end', () => response.setHeader('etag', '"1"').end('<Result><UploadId>1</UploadId></Result>'));
  });
  const code = `
    const path = await markWheel(wheel, { stamp }, folder);
    const { info } = await inspectWheel(path);
    await openStore(folder).upload('blob', { path, ...info });
    await openStore('s3://bucket').copy('blob', { store: openStore(folder), key: 'blob', ...info });
    return info.size;`;
  const size = await within256MiB(wheel, code, { AWS_ENDPOINT_URL });
  expect(size).toBeGreaterThan(300 * 2 ** 20);
  expect(received).toBe(size);
});

test('a library larger than 256 MiB is audited in less than that', async () => {
  const wheel = join(tempFolder(), 'large-1-py3-none-linux_x86_64.whl');
  // An odd size makes the headers fall across every boundary of the reader.
  await writeLongWheel(wheel, makeContainer({ target: 'sm_90', payload: Buffer.alloc(99_992) }, 'compute_90'), 3000);
  const audit = await within256MiB(wheel, 'return (await inspectWheel(wheel)).info.audit');
  expect(audit.kernels).toEqual([['sm_90 compute_90']]);
});

test('a wheel of 100,000 files is checked and stamped in less than 256 MiB, and one of more is refused', async () => {
  const files = (count: number) =>
    `{f"big/include/some/part_{n // 100}/header_{n}.h": [] for n in range(${count - 3})}`;
  const code = 'return (await inspectWheel(await markWheel(wheel, { stamp }, folder))).info.filename';
  expect(await within256MiB(await bigWheel(files(100_000)), code)).toMatch(STAMPED);
  await expect(inspectWheel(await bigWheel(files(100_001)))).rejects.toThrow('100001 files; the limit is 100000');
});

test('a wheel may have 5 GB, and not a byte more', async () => {
  const limit = 5 * 2 ** 30;
  const archive = statSync(await bigWheel('{}', limit)).size - limit;
  const [fitting, over] = [await bigWheel('{}', limit - archive), await bigWheel('{}', limit - archive + 1)];
  expect(statSync(fitting).size).toBe(limit);
  expect(await within256MiB(fitting, STAMP)).toMatch(STAMPED);
  expect(await runMeasured([CLI, 'publish', over, '--to', tempFolder()])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(`It has ${limit + 1} bytes; the limit is 5 GB.`),
  });
});
