/** What each code of a finding means. An error is a certainty, and all else is a warning. */
export const FINDING_CODES = {
  'zip-headers': 'Error: the header before a file contradicts the directory of the archive, so uv refuses the wheel.',
  'bad-metadata': 'Error: pip cannot read the version, a requirement, a script or the encoding of the metadata.',
  'bad-data-folder':
    'The .data folder holds something that installers have no place for. It is an error if pip refuses it.',
  'wrong-architecture':
    'A binary is for another processor than the tag names. It is an error if no extension module fits the tag.',
  'wrong-python':
    'An extension module is named for another Python than the tags. It is an error if no module can be imported.',
  'no-kernels':
    'The wheel has no GPU code. It is an error under cudaArchs, and a warning if its job suggests that it should.',
  'missing-cuda-arch': "Error: the wheel lacks an architecture that its job's cudaArchs declares.",
  'unsupported-gpu': "Error: none of the wheel's kernels can run on the GPU of a test, or on the one given to --gpu.",
  'uneven-kernels': 'Warning: the source files of one library were compiled for different GPUs.',
  'debug-kernels': 'Warning: kernels were compiled with -G, which turns their optimisation off.',
  'native-in-pure': 'Warning: a wheel that is tagged for any platform holds Linux libraries.',
  'unportable-tag': 'Warning: a plain linux tag tells installers nothing of the systems that the wheel loads on.',
  'newer-than-tag': 'Warning: a binary needs a newer glibc or libstdc++ than the tag promises, or another C library.',
  'outside-abi3': 'Warning: a module of an abi3 wheel uses more than the stable ABI of the Python that its tag names.',
  'missing-library': 'Warning: a needed library is not in the wheel, in a declared requirement or on every Linux.',
  'never-bundle': "Warning: the wheel holds a copy of a library that must be the user's own, such as the GPU driver.",
  'build-path': 'Warning: a binary looks for libraries in a folder of the machine that built it.',
  'undefined-symbol': 'Warning: an extension module uses a symbol that none of the libraries that it needs defines.',
  'torch-unpinned': 'Warning: the wheel is tied to the release of torch that built it, and does not require that one.',
  'unreadable-binary': 'Warning: a binary is damaged or in an unknown form, so the audit could not judge all of it.',
  'wrong-record': 'Warning: RECORD does not describe the files of the wheel. pip and uv install it all the same.',
  'tag-mismatch': 'Warning: the tags in the WHEEL file are not those of the file name.',
  'mixed-requirements': 'Warning: the files of one version differ in what they require.',
  'foreign-wheel': "Warning: a wheel job's output holds a wheel that the job downloaded and did not build.",
  'install-not-checked': 'Warning: checkInstall could not show that the installed wheel can be imported.',
} as const;

export type FindingCode = keyof typeof FINDING_CODES;

export function isFindingCode(text: string): text is FindingCode {
  return Object.hasOwn(FINDING_CODES, text);
}
