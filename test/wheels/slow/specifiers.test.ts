import { execFileSync } from 'node:child_process';
import { Specifiers } from '../../../lib/wheels/version';
import { pythonTool } from '../../support/paths';

const SUFFIXES = ['', '.dev1', 'a1', 'a1.post1', 'rc1', 'rc2', 'rc2.dev0', '.post1', '.post2', '.post1.dev1', '+cu12'];
const VERSIONS = ['1', '1.0', '1.0.0', '1.0.1', '1.1', '2.0', '1!1.0'].flatMap((v) => SUFFIXES.map((end) => v + end));
const OPERATORS = ['==', '!=', '<', '<=', '>', '>=', '~=', '==='];
const OPERANDS = [...VERSIONS, '1.*', '1.0.*', '1.0.0.*', '1.0a1.*', 'one'];
const SPECIFIERS = ['', '>=1.0a1, <1.0rc2', ...OPERATORS.flatMap((op) => OPERANDS.map((operand) => op + operand))];

const PACKAGING = `import json, sys
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version
texts, versions = json.load(sys.stdin)
versions = [Version(v) for v in versions]
def allowed(text):
    try:
        specifiers = SpecifierSet(text)
    except InvalidSpecifier:
        return None
    return [str(v) for v in versions if specifiers.contains(v, prereleases=True)]
print(json.dumps([allowed(text) for text in texts]))`;

test("every specifier allows the versions that it does in pip's own library", () => {
  const input = JSON.stringify([SPECIFIERS, VERSIONS]);
  const expected = JSON.parse(execFileSync(pythonTool('python'), ['-c', PACKAGING], { input, encoding: 'utf8' }));
  for (const [at, text] of SPECIFIERS.entries()) {
    const specifiers = Specifiers.parse(text);
    const allowed = specifiers ? VERSIONS.filter((version) => specifiers.allow(version)) : null;
    expect({ text, allowed }).toEqual({ text, allowed: expected[at] });
  }
});
