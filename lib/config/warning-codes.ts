/** What the manual says of one code of a failure or a warning. */
export interface CodeHelp {
  readonly meaning: string;
  readonly advice: string;
}

/** The faults that the evidence of a test can show. Each stops the release, unless `allow` lists its code. */
export const EVIDENCE_FAULTS = {
  'never-imported': {
    meaning: 'Tests installed a wheel, and none of them imported it. The run fails, although each of its jobs passed.',
    advice: 'Add a test that imports the wheel.',
  },
  'extension-untested': {
    meaning:
      'A wheel has extension modules, and no test loaded any of them. The run fails, although each of its jobs passed.',
    advice: 'Add a test that uses the compiled code.',
  },
  'extension-not-loaded': {
    meaning: 'A compiled file of a wheel failed to load.',
    advice: 'Mend the error that the message quotes. Allowing this code allows "extension-untested" too.',
  },
  'missing-module': {
    meaning: "The command tried to import a module that the project's source has and the wheel lacks.",
    advice: 'Look for a package that the build leaves out, or for an optional extension that failed to compile.',
  },
  'missing-requirement': {
    meaning:
      'A tested module cannot be imported without a project that the wheel does not require, and that only the test tools brought.',
    advice:
      'Add that project to the wheel\'s requirements. If the module is optional, list the project in an extra or under "install".',
  },
  'checkout-module': {
    meaning:
      'The tests took a package or a library from the checkout that looks like part of the project, and the wheel lacks it.',
    advice:
      "If users need it, add it to the build's packages. Allowing this code lets the wheel's own code import it too.",
  },
  'other-copy': {
    meaning: "The command put an extension module among a wheel's installed files, and loaded it.",
    advice:
      'Build that extension into the wheel. Allowing this code also lets the command use other copies of the package, as a test against an old release must.',
  },
  'hidden-failure': {
    meaning: 'A test or a script of checks failed, and the command exited with status 0 all the same.',
    advice: 'Look for a shell script without "set -e", or for "||", "&&" or "&" after the step that failed.',
  },
  'missing-shard': {
    meaning:
      'A plugin such as pytest-split divided the tests into groups, and no job ran one of them. The run fails, although each of its jobs passed.',
    advice: 'Replace the plugin with "shards", or give each of its groups a cell.',
  },
  'gpu-unused': {
    meaning: 'A test had a GPU, and its command was never seen to use it.',
    advice: 'Find out why the code stayed on the CPU, or give the job a CPU compute, which costs less.',
  },
} as const satisfies Record<string, CodeHelp>;
export type EvidenceFault = keyof typeof EVIDENCE_FAULTS;

/** What the evidence of a job can show that may be meant. Each is a warning, unless `allow` lists its code. */
export const EVIDENCE_NOTES = {
  'mostly-skipped': {
    meaning: 'More than half of the tests of a GPU job were skipped.',
    advice: 'Remove the causes that the warning lists, or set "maxSkipped" or "minPassed" to what you expect.',
  },
  'empty-session': {
    meaning: 'A call of pytest or unittest ran no test, and the job passed all the same.',
    advice: 'Check the paths, filters and options of that call.',
  },
  'tests-left-out': {
    meaning: "pytest would have run doctests or tests in the checkout's copy of the package, which a test job removes.",
    advice: 'Run them on the installed package, with the --pyargs option of pytest.',
  },
  'not-tested-on-gpu': {
    meaning:
      "A GPU test imported a wheel and loaded none of its extension modules, so the release does not name that test's GPU.",
    advice: 'Add a test of the compiled code to that job.',
  },
  'gpu-use-unknown': {
    meaning:
      "nvidia-smi gives no memory or utilisation of a test's GPU, so the release does not name it as one that was tested on.",
    advice: 'Test on a GPU that reports them. A partitioned GPU does not.',
  },
  'not-a-wheel': {
    meaning:
      'A wheel job left something else beside its wheels, such as an sdist. It is kept as an artifact, and is not published.',
    advice:
      'Fetch it with "gpu-wheels download", or have the command make only wheels. To publish an sdist, set "sdist: true".',
  },
  'gpu-wasted': {
    meaning: 'A wheel job or a fixture job had a GPU, and its command was never seen to use it.',
    advice: 'If the job needs no GPU, give it a CPU compute, which costs less.',
  },
} as const satisfies Record<string, CodeHelp>;

export const EVIDENCE_CODES = { ...EVIDENCE_FAULTS, ...EVIDENCE_NOTES };
export type EvidenceCode = keyof typeof EVIDENCE_CODES;

export function isEvidenceFault(code: string): code is EvidenceFault {
  return Object.hasOwn(EVIDENCE_FAULTS, code);
}

/** The warnings about the run around a job. `allow` does not take these codes. */
export const RUN_WARNINGS = {
  'shallow-source': {
    meaning: 'A git source is a shallow clone, so a version that is worked out from its tags may be wrong.',
    advice: 'Run "git fetch --unshallow --tags" in that clone, or give actions/checkout "fetch-depth: 0".',
  },
  'lock-not-held': {
    meaning: 'A job that repeats an earlier run got a package at another version than it had then.',
    advice: 'Install that package from an index with pip or "uv pip", which obey the lock, or pin it yourself.',
  },
  'no-baseline': {
    meaning: 'The job has "maxSlowdown", and no recent release has its figures on this model of GPU or processor.',
    advice: "Nothing needs doing. Once the run is published, its figures are the next run's baseline.",
  },
  'benchmark-missing': {
    meaning: 'The baseline has a benchmark that this run did not measure.',
    advice: 'If it was not renamed or removed on purpose, find out why it was skipped.',
  },
  'slowdown-accepted': {
    meaning: 'A benchmark is slower than "maxSlowdown" allows, and the run was started with --accept-slowdown.',
    advice: 'Once the run is published, its figures are the new baseline.',
  },
  'speed-not-judged': {
    meaning: 'A GPU job has "maxSlowdown" and ran under --cpu, so its figures were not compared with a baseline.',
    advice: 'Run it on its GPU to have them checked.',
  },
  'benchmarks-unread': {
    meaning: 'A file in $BENCHMARK_DIR cannot be read, or a benchmark gave no time, so figures are missing.',
    advice:
      'Write only the JSON of pytest-benchmark or of Google Benchmark there, and mend any benchmark that is named.',
  },
  'already-published': {
    meaning: 'The channel already has this wheel from the same sources and settings, so the published file was tested.',
    advice: 'To publish a new build, raise the version or give the channel a "stamp".',
  },
} as const satisfies Record<string, CodeHelp>;
