import { createHmac, randomBytes, randomUUID } from 'node:crypto';
import { existsSync, linkSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { homeOf } from './home';

/** A hash of a secret under a key that stays with the user, so that whoever reads the store cannot test guesses. */
export function fingerprint(secret: string, env: NodeJS.ProcessEnv): string {
  const state = env.XDG_STATE_HOME || join(homeOf(env), '.local', 'state');
  const key = keyIn(join(state, 'gpu-wheels', 'fingerprint-key'));
  return createHmac('sha256', key).update(secret).digest('hex');
}

function keyIn(file: string): Buffer {
  if (existsSync(file)) return readFileSync(file);
  const key = randomBytes(32);
  const draft = `${file}.${randomUUID()}`;
  try {
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(draft, key, { mode: 0o600 });
    linkSync(draft, file);
  } catch {
    // Another run wrote its key first, or the home folder is read-only. Using an unsaved key costs only a cache miss.
  }
  if (existsSync(draft)) rmSync(draft);
  return key;
}
