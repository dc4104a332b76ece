// The parsers that we wrote, each with inputs that get deep into it. Any input must give a value or a coded error.
import assert from 'node:assert/strict';
import fc from 'fast-check';
import { CodedError } from '../../lib/base/errors';
import { parseJson, writeJson } from '../../lib/base/json';
import { parseTemplate } from '../../lib/config/expressions/parse';
import { validateProfiler, validateTraining } from '../../lib/sagemaker';
import { parseLiteral } from '../../lib/sagemaker/python/literal';
import { readPickle } from '../../lib/sagemaker/python/pickle';
import { OutputWriter } from '../../lib/sagemaker/variables/resolve';
import { auditWheels } from '../../lib/wheels/audit';
import { parseTags } from '../../lib/wheels/names';
import { readBinary } from '../../lib/wheels/native/library';
import { parseRequirement } from '../../lib/wheels/requirements';
import { makeContainer, makeElf, PACKED_CUBIN } from './binaries';

/** `[1, -2.5, 'é', (None, True), {'k': [b'x', {3}], 2: 10 ** 30}, OrderedDict(a=1)]` in protocol 4. */
const PICKLE = Buffer.from(
  '80049568000000000000005d94284b0147c0040000000000008c02c3a9944e8886947d94288c016b945d9428430178948f94284b0390654b028a0d00000040eaed7446d09c2c9f0c758c0b636f6c6c656374696f6e73948c0b4f726465726564446963749493942952948c0161944b0173652e',
  'hex',
);
const OPCODES =
  '28 30 31 4e 88 4b01 4affffffff 8a0180 473ff0000000000000 8c0161 8c03edb280 430101 29 85 86 87 74 5d 61 65 7d 73 75 8f 90 91 ' +
  '7100 7101 94 6800 6801 63610a620a 93 52 81 92 62 8dffffffffffffffff';

const JSON_WORDS = String.raw`{ } [ ] , : " "a" "a": \ \u \u00e9 \ud800 0 1 - . e E+ 9999 true null NaN -Infinity`;
const LITERAL_WORDS = String.raw`{ } [ ] ( ) , : ' " 'a' "startstep": \ \x \x41 \u \7 0 1 _ - + . e 0x none dict(`;
const EXPRESSION_WORDS = `\${{ \${{Steps.a.Result \${{Parameters }} }} . .a .Commit [ ] [0] [-1] ['k'] ' '' " matrix Sources 4.0 true`;

const words = (list: string) =>
  fc
    .array(
      fc.oneof(
        { weight: 12, arbitrary: fc.constantFrom(' ', '\n', ...list.split(' ')) },
        fc.string({ unit: 'binary', maxLength: 1 }),
      ),
      {
        maxLength: 24,
        size: 'max',
      },
    )
    .map((parts) => parts.join(''));

/** `text` with up to three pieces cut out or put in. */
const damaged = (text: fc.Arbitrary<string>, insert: fc.Arbitrary<string>) =>
  fc.tuple(text, fc.array(fc.tuple(fc.nat(), fc.nat(3), insert), { maxLength: 3 })).map(([whole, edits]) =>
    edits.reduce((current, [position, cut, added]) => {
      const at = position % (current.length + 1);
      return current.slice(0, at) + added + current.slice(at + cut);
    }, whole),
  );

const word = (list: string) => fc.constantFrom('', ...list.split(' '));
const byte = fc.uint8Array({ maxLength: 2 }).map((bytes) => Buffer.from(bytes).toString('latin1'));
const pickles = fc.oneof(
  damaged(fc.constant(PICKLE.toString('latin1')), byte).map((text) => Buffer.from(text, 'latin1')),
  fc.array(word(OPCODES), { maxLength: 16 }).map((hex) => Buffer.from(`80045d7100${hex.join('')}2e`, 'hex')),
);
const jsonTexts = fc.oneof(words(JSON_WORDS), damaged(fc.json(), word(JSON_WORDS)));
const literals = fc.oneof(
  words(LITERAL_WORDS),
  damaged(
    fc.constant(`{"StartStep": 1_0, 'NumSteps': (2), "MetricsRegex": '\\d+[a]', 3: [.5, (), (1,)], }`),
    word(LITERAL_WORDS),
  ),
);
const TRAINING_JOB = JSON.stringify({
  hyperparameters: { lr: '1e-5', tags: '["a"]', sagemaker_distribution_instance_groups: ['g'] },
  resourceConfig: { hosts: ['a'], current_host: 'a', instance_groups: [{ instance_group_name: 'g', hosts: ['a'] }] },
  inputDataConfig: { train: {} },
});

const LINKING = {
  soname: 'a.so',
  needed: ['libc.so.6', 'libcudart.so.12'],
  runpath: '/opt:$ORIGIN/../b',
  versions: { 'libc.so.6': ['GLIBC_2.17', 'GLIBC_2.34'], 'libstdc++.so.6': ['CXXABI_1.3'] },
  imports: ['PyList_New', '_ZN2at1fE'],
  exports: ['PyInit_a'],
};
const FATBIN = Buffer.concat([
  makeContainer({ target: 'sm_80', payload: PACKED_CUBIN.lz4, packed: { as: 'lz4', size: PACKED_CUBIN.size } }),
  makeContainer({ target: 'sm_90a', payload: PACKED_CUBIN.zstd, packed: { as: 'zstd', size: PACKED_CUBIN.size } }),
  Buffer.alloc(8),
  makeContainer('sm_75', 'compute_75', 'lto_75'),
]);
const ELF_FILES = (['x86_64', 'i686', 's390x'] as const).map((machine) =>
  makeElf({ ...LINKING, machine, sections: { '.nv_fatbin': makeContainer('sm_80') } }),
);

/** Bytes with a few runs overwritten, so that all else stays where the headers say, and perhaps cut short. */
const overwritten = (originals: Buffer[]) =>
  fc
    .tuple(
      fc.constantFrom(...originals),
      fc.array(fc.tuple(fc.noBias(fc.nat()), fc.constantFrom(1, 1, 2, 4, 8), fc.nat(255)), { maxLength: 5 }),
      fc.option(fc.noBias(fc.nat()), { freq: 2 }),
    )
    .map(([original, edits, cut]) => {
      const bytes = Buffer.from(original);
      for (const [place, length, value] of edits)
        bytes
          .subarray(place % bytes.length)
          .subarray(0, length)
          .fill(value);
      return cut !== null && cut % 4 === 0 ? bytes.subarray(0, cut % bytes.length) : bytes;
    });

/** Reads a binary and audits a wheel of it. The reader must give something, within a few passes over the file. */
function auditBinary(file: Buffer): void {
  let taken = 0;
  const read = (offset: number, length: number): Buffer => {
    assert(offset >= 0 && offset + length <= file.length);
    taken += length;
    return file.subarray(offset, offset + length);
  };
  const { library } = readBinary('a.abi3.so', { size: file.length, read });
  assert(taken <= 20 * file.length + 2 ** 16);
  const info = { filename: '', sha256: '', size: 0, project: 'a', version: '1', metadata: { sha256: '', size: 0 } };
  const wheel = { info, metadata: file, tags: parseTags('cp39-abi3-manylinux_2_17_x86_64'), paths: ['a.abi3.so'] };
  const libraries = library ? [library] : [];
  const [audit] = auditWheels(
    [
      {
        ...wheel,
        libraries,
        requirements: [],
        optionalRequirements: [],
        executables: new Set<string>(),
        findings: [],
        unreadable: [],
        isIncomplete: false,
      },
    ],
    {
      cudaArchs: ['8.0+PTX'],
    },
  );
  for (const { message } of audit?.findings ?? []) assert.doesNotMatch(message, /\p{Cc}/u);
}

const REQUIREMENT_WORDS = `a a-b [ ] , ( ) ; @ == >= ~= === < 1 1.0 .* +x 'x' "y" and or in not extra os_name file:a`;
export const requirementLines = fc
  .oneof(
    words(REQUIREMENT_WORDS),
    damaged(
      fc.constantFrom(
        `a[b, c] (>=1.0, !=1.5.*); os_name == "x" and (extra == 'y' or 'a' not in sys_platform)`,
        'a.b~=1.2,==1.2.3+cu12',
        'a @ file:///a.whl ; extra=="b"',
      ),
      word(REQUIREMENT_WORDS),
    ),
  )
  .map((line) => line.replace(/\s+/g, ' ').trim());

/** Gives undefined for a coded error, and lets any other escape. */
function attempt<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch (error) {
    if (error instanceof CodedError) return undefined;
    throw error;
  }
}

function isStrictJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

export const FUZZ_TARGETS: Record<string, fc.IRawProperty<unknown, false>> = {
  elf: fc.property(overwritten(ELF_FILES), auditBinary),
  fatbin: fc.property(overwritten([FATBIN]), fc.boolean(), (section, isRelocatable) => {
    auditBinary(makeElf({ sections: { [isRelocatable ? '__nv_relfatbin' : '.nv_fatbin']: section } }));
  }),
  requirement: fc.property(requirementLines, (line) => {
    const requirement = parseRequirement(line);
    if (requirement) assert.match(requirement.project, /^[a-z\d]([a-z\d-]*[a-z\d])?$/);
  }),
  pickle: fc.property(pickles, (payload) => {
    const written = attempt(() => new OutputWriter(new Map()).list([readPickle(payload, () => {})], 'args'));
    if (written) assert(isStrictJson(writeJson(written)));
  }),
  json: fc.property(jsonTexts, (text) => {
    const value = attempt(() => parseJson(text));
    if (!/NaN|Infinity/.test(text)) assert.equal(value !== undefined, isStrictJson(text));
    if (value !== undefined) assert.deepEqual(parseJson(writeJson(value)), value);
  }),
  literal: fc.property(literals, (text) => {
    attempt(() => parseLiteral(text));
  }),
  expression: fc.property(words(EXPRESSION_WORDS), (text) => {
    const parts = attempt(() => parseTemplate(text));
    if (parts) assert.equal(parts.map((part) => (typeof part === 'string' ? part : part.written)).join(''), text);
  }),
  profiler: fc.property(
    damaged(
      literals.map((text) =>
        JSON.stringify({ ProfilingParameters: { LocalPath: '/İ', DataloaderProfilingConfig: text } }),
      ),
      word(`${JSON_WORDS} \\N TRUE İ`),
    ),
    (text) => {
      assert(isStrictJson(writeJson(validateProfiler(text).effective)));
    },
  ),
  training: fc.property(damaged(fc.constant(TRAINING_JOB), word(JSON_WORDS)), (text) => {
    const { valid, effective } = validateTraining(text);
    assert.equal(valid, effective !== null);
  }),
};
