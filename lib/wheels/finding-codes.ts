interface CodeDescription {
  /** An error is certain to hurt users, and stops a job or a `publish`. Where both can occur, the meaning says when. */
  readonly severity: 'error' | 'warning' | 'error or warning';
  /** One sentence of Markdown, for the manual's table of codes. */
  readonly meaning: string;
}

/** The findings of an audit, by the codes that `allow` accepts. */
export const FINDING_CODES = {
  'zip-headers': {
    severity: 'error',
    meaning: "The zip header of a file contradicts the archive's directory, so uv refuses to install the wheel.",
  },
  'bad-metadata': {
    severity: 'error',
    meaning: "pip cannot read the wheel's version, one of its requirements or scripts, or one of its metadata files.",
  },
  'bad-data-folder': {
    severity: 'error or warning',
    meaning:
      "Installers have no place for something in the wheel's `.data` folder, which is an error if pip refuses it and a warning if only uv does.",
  },
  'wrong-architecture': {
    severity: 'error or warning',
    meaning:
      "A binary was compiled for another processor or system than the wheel's tag names, which is an error if no extension module fits the tag.",
  },
  'wrong-python': {
    severity: 'error or warning',
    meaning:
      "An extension module was compiled for another Python than the wheel's tags name, which is an error if none of the modules can be imported.",
  },
  'no-kernels': {
    severity: 'error or warning',
    meaning:
      'The wheel holds no CUDA code, which is an error if its job sets `cudaArchs`. It is a warning if only its index, its label or its build files name CUDA.',
  },
  'missing-cuda-arch': {
    severity: 'error',
    meaning: 'The wheel has no kernels for an architecture that its job lists in `cudaArchs`.',
  },
  'unsupported-gpu': {
    severity: 'error',
    meaning: "None of the wheel's kernels can run on the GPU of a test, or on the one given to `inspect --gpu`.",
  },
  'uneven-kernels': {
    severity: 'warning',
    meaning: 'The source files of one library were compiled for different GPUs, so some GPU can run only part of it.',
  },
  'debug-kernels': {
    severity: 'warning',
    meaning: "Some kernels were compiled with nvcc's `-G` flag, which makes them many times slower.",
  },
  'native-in-pure': {
    severity: 'warning',
    meaning: 'The wheel is tagged for any platform, but it holds Linux binaries.',
  },
  'unportable-tag': {
    severity: 'warning',
    meaning: 'The wheel has a tag such as `linux_x86_64`, which does not tell installers which systems can load it.',
  },
  'newer-than-tag': {
    severity: 'warning',
    meaning: "A binary needs a newer glibc or libstdc++ than the wheel's tag promises, or a different C library.",
  },
  'outside-abi3': {
    severity: 'warning',
    meaning:
      'The wheel is tagged `abi3`, but a module uses a function that is not in the stable ABI of the Python that the tag names.',
  },
  'missing-library': {
    severity: 'warning',
    meaning:
      'A binary needs a library that is not in the wheel, in a project that the wheel requires, or on every Linux system.',
  },
  'never-bundle': {
    severity: 'warning',
    meaning: "The wheel holds a copy of a library that must be the user's own, such as the NVIDIA driver or torch.",
  },
  'build-path': {
    severity: 'warning',
    meaning: 'A binary looks for libraries in a folder of the machine that built it.',
  },
  'undefined-symbol': {
    severity: 'warning',
    meaning: 'An extension module uses a symbol that none of its libraries defines, so importing it is likely to fail.',
  },
  'torch-unpinned': {
    severity: 'warning',
    meaning: 'The wheel works only with the release of torch that built it, but it lets pip choose another.',
  },
  'unreadable-binary': {
    severity: 'warning',
    meaning:
      'A binary is damaged or in an unknown format, so the audit claims nothing about the GPUs that the wheel runs on.',
  },
  'wrong-record': {
    severity: 'warning',
    meaning:
      "The wheel's `RECORD` file lists other files, hashes or sizes than the wheel has, although pip and uv still install it.",
  },
  'tag-mismatch': {
    severity: 'warning',
    meaning: "The tags in the wheel's `WHEEL` file differ from those in its file name.",
  },
  'mixed-requirements': {
    severity: 'warning',
    meaning: 'Two wheels of the same project and version list different requirements.',
  },
  'foreign-wheel': {
    severity: 'warning',
    meaning: "A wheel job's output folder holds a wheel that the job downloaded and did not build.",
  },
  'install-not-checked': {
    severity: 'warning',
    meaning: '`checkInstall` could not show that the installed wheel can be imported.',
  },
} as const satisfies Record<string, CodeDescription>;

export type FindingCode = keyof typeof FINDING_CODES;

export function isFindingCode(text: string): text is FindingCode {
  return Object.hasOwn(FINDING_CODES, text);
}
