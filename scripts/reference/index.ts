// Writes docs/reference from the code, as `npm run docs`. With `--check` it writes nothing, and names the stale pages.
import { readFileSync, writeFileSync } from 'node:fs';
import { cliPage } from './cli';
import { codesPage } from './codes';
import { constructsPage } from './constructs';
import { keysPage } from './keys';
import { machinesPage } from './machines';

const PAGES = { keys: keysPage, cli: cliPage, constructs: constructsPage, codes: codesPage, machines: machinesPage };

async function main(): Promise<void> {
  for (const [name, paragraphsOf] of Object.entries(PAGES)) {
    const path = `docs/reference/${name}.md`;
    const paragraphs = ['<!-- `npm run docs` writes this page from the code. -->', ...(await paragraphsOf())];
    const text = `${paragraphs.filter(Boolean).join('\n\n')}\n`;
    if (!process.argv.includes('--check')) writeFileSync(path, text);
    else if (readFileSync(path, 'utf8') !== text) console.log(`${path} is stale.`);
  }
}

void main();
