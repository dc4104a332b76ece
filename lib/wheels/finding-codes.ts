import type { Finding } from './wheel-info';

interface CodeDescription {
  /** An error is certain to hurt users, and stops a job or a `publish`. Where both can occur, the meaning says when. */
  readonly severity: 'error' | 'warning' | 'error or warning';
  /** One sentence of Markdown, for the manual's table of codes. */
  readonly meaning: string;
}

/** The findings of an audit and of a wheel job's further checks, by the codes that `allow` accepts. */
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
    severity: 'error',
    meaning: "pip or uv has no place for something in the wheel's `.data` folder.",
  },
  'wrong-architecture': {
    severity: 'error or warning',
    meaning:
      "A binary was compiled for another processor or system than the wheel's tag names. It is a warning where that binary is a sample, or is meant for another system.",
  },
  'wrong-python': {
    severity: 'error or warning',
    meaning:
      "A module's name or the wheel's `Requires-Python` rules out a Python that the tags name. It is a warning where the file is a sample, or is a plain library beside modules that fit.",
  },
  'no-kernels': {
    severity: 'error',
    meaning:
      'The wheel holds no CUDA code, although its `cudaArchs`, its index, its label or its build files say that it should.',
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
    severity: 'error or warning',
    meaning:
      'The wheel is tagged for any platform, but it holds Linux binaries. It is a warning where they are samples, or where it holds builds for other systems too.',
  },
  'unportable-tag': {
    severity: 'warning',
    meaning: 'The wheel has a tag such as `linux_x86_64`, which does not tell installers which systems can load it.',
  },
  'newer-than-tag': {
    severity: 'error or warning',
    meaning:
      "A binary needs a newer glibc or libstdc++ than the wheel's tag promises, or a different C library. It is a warning where the wheel can work without that binary.",
  },
  'outside-abi3': {
    severity: 'error',
    meaning:
      'The wheel is tagged `abi3`, but a module uses a function that is not in the stable ABI of the Python that the tag names.',
  },
  'missing-library': {
    severity: 'error or warning',
    meaning:
      'A binary needs a library that is not in the wheel, in a project that the wheel requires, or on every Linux system. It is a warning where only an install can tell, and none was tried.',
  },
  'never-bundle': {
    severity: 'error',
    meaning: "The wheel holds a copy of a library that must be the user's own, such as the NVIDIA driver or torch.",
  },
  'build-path': {
    severity: 'warning',
    meaning: 'A binary looks for libraries in a folder of the machine that built it.',
  },
  'undefined-symbol': {
    severity: 'error or warning',
    meaning:
      'A binary uses a symbol that none of its libraries defines, so it cannot be loaded. It is a warning where only an install can tell, and none was tried.',
  },
  'torch-unpinned': {
    severity: 'error',
    meaning: 'The wheel works only with the release of torch that built it, but it lets pip choose another.',
  },
  'unreadable-binary': {
    severity: 'error or warning',
    meaning:
      'A binary is damaged or in an unknown format, so the audit claims nothing about the GPUs that the wheel runs on. It is an error where an extension module, or a library that one needs, is damaged.',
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
  'wrong-torch': {
    severity: 'error',
    meaning:
      'The wheel works only with the release of torch that built it, and its own requirement excludes that release.',
  },
  'executable-stack': {
    severity: 'error or warning',
    meaning:
      'A library asks for an executable stack, which glibc 2.41 and later refuse. It is a warning where the wheel can work without that library.',
  },
  'not-executable': {
    severity: 'error',
    meaning: 'The wheel holds a program that lacks the executable bit.',
  },
  'stray-package': {
    severity: 'error',
    meaning: 'The wheel installs a top-level package named `tests`, `benchmarks`, `examples`, `docs` or `build`.',
  },
  'no-version': {
    severity: 'error',
    meaning: "The build could not work out the project's version, and wrote 0.0.0 or the like.",
  },
  'native-cpu': {
    severity: 'error',
    meaning: "The wheel was compiled for the very processor of the build's machine, as by `-march=native`.",
  },
  'fast-math': {
    severity: 'error',
    meaning:
      "Loading one of the wheel's binaries makes the whole process round tiny numbers to zero, as linking with `-ffast-math` does.",
  },
  'import-error': {
    severity: 'error',
    meaning:
      'In a clean environment, a top-level package of the wheel cannot be imported, or one of its binaries cannot be loaded.',
  },
  'broken-script': {
    severity: 'error',
    meaning: 'In a clean environment, a script or a plugin of the wheel names something that cannot be loaded.',
  },
  'missing-file': {
    severity: 'error',
    meaning: 'The wheel lacks a module that its own code imports, or a kernel source that it compiles when it runs.',
  },
  'wrong-processor': {
    severity: 'error',
    meaning:
      'The wheel is built on one processor, and a job that installs it runs on another. A pure wheel can allow this.',
  },
  'incomplete-sdist': {
    severity: 'error',
    meaning: "The sdist lacks a file of the source that the wheel's build opened.",
  },
  'sdist-not-checked': {
    severity: 'warning',
    meaning:
      "Nobody knows whether the sdist has all that the wheel's build needs: the build could not be watched, or it opened every file.",
  },
  'foreign-wheel': {
    severity: 'warning',
    meaning: "A wheel job's output folder holds a wheel that the job downloaded and did not build.",
  },
  'install-not-checked': {
    severity: 'warning',
    meaning: 'The clean install could try only part of the wheel, or none of it.',
  },
} as const satisfies Record<string, CodeDescription>;

type FindingCode = keyof typeof FINDING_CODES;

export function isFindingCode(text: string): text is FindingCode {
  return Object.hasOwn(FINDING_CODES, text);
}

const MAX_NAMED = 8;
const MAX_MESSAGE = 2000;

/** `message` says what is wrong, and then what to do. It may hold text from the wheel, which is made harmless. */
function finding(severity: Finding['severity'], code: FindingCode, message: string, path?: string): Finding {
  const half = MAX_MESSAGE / 2;
  const short = message.length > MAX_MESSAGE ? `${message.slice(0, half)}...${message.slice(-half)}` : message;
  return { severity, code, message: printable(short), ...(path !== undefined && { path }) };
}

export const error = (code: FindingCode, message: string, path?: string) => finding('error', code, message, path);
export const warning = (code: FindingCode, message: string, path?: string) => finding('warning', code, message, path);
export const errorIf = (isCertain: boolean, code: FindingCode, message: string, path?: string) =>
  finding(isCertain ? 'error' : 'warning', code, message, path);

/** Without the characters that a terminal would act on. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Cf}]/gu, (unseen) => `\\u{${unseen.codePointAt(0)?.toString(16)}}`);
}

/** `a, b and c`, cut short if there are many. */
export function listed(items: Iterable<string>): string {
  const all = [...new Set(items)];
  const shown = all.length > MAX_NAMED ? [...all.slice(0, MAX_NAMED - 1), `${all.length - MAX_NAMED + 1} more`] : all;
  return shown.length > 1 ? `${shown.slice(0, -1).join(', ')} and ${shown.at(-1)}` : shown.join('');
}
