import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium } from 'playwright-core';

const NAMES = ['chromium', 'chromium-browser', 'google-chrome'];

/** `CHROMIUM`, or the first browser on the PATH. */
export const chromiumPath =
  process.env.CHROMIUM ??
  NAMES.flatMap((name) => (process.env.PATH ?? '').split(delimiter).map((folder) => join(folder, name))).find((path) =>
    existsSync(path),
  );

export const launchChromium = () =>
  chromium.launch({ executablePath: chromiumPath, args: ['--disable-gpu', '--disable-quic'], timeout: 200_000 });
