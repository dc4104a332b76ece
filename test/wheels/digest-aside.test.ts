import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { sha256 } from '../../lib/base/hash';
import { digestAside } from '../../lib/wheels/contents';
import { tempFolder } from '../support/paths';

test.each([5, 17_000_001])(
  'a file of %d bytes is hashed beside other work, whose failure is passed on',
  async (size) => {
    const [path, bytes] = [join(tempFolder(), 'a.whl'), Buffer.alloc(size, 'wheel')];
    writeFileSync(path, bytes);
    expect(await digestAside(path, async () => 'done')).toEqual([{ sha256: sha256(bytes), size }, 'done']);
    await expect(digestAside(path, () => Promise.reject(new Error('damaged')))).rejects.toThrow('damaged');
  },
);
