/** What the manual says of one code of a failure or a warning. */
export interface CodeHelp {
  readonly meaning: string;
  readonly advice: string;
}

/** The warnings that the evidence of a job can give. A job's `allow` accepts these codes. */
export const EVIDENCE_CODES = {
  'never-imported': {
    meaning: 'A wheel was installed, but the command never imported it.',
    advice: 'Test that wheel, or leave it out of the job\'s "needs".',
  },
  'extension-not-loaded': {
    meaning:
      "A compiled file of a wheel failed to load and the program went on, or a GPU test loaded none of a wheel's compiled files.",
    advice: 'Mend the error that the warning quotes, or add a test that uses the compiled code.',
  },
  'missing-module': {
    meaning: "The command tried to import a module that the project's source has and the wheel lacks.",
    advice: 'Look for a package that the build leaves out, or for an optional extension that failed to compile.',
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
  'hidden-failure': {
    meaning: 'A test or a script of checks failed, and the command exited with status 0 all the same.',
    advice: 'Look for a shell script without "set -e", or for "||", "&&" or "&" after the step that failed.',
  },
  'gpu-unused': {
    meaning: 'The job had a GPU, and its command was never seen to use it.',
    advice: 'Find out why the code stayed on the CPU, or give the job a CPU compute, which costs less.',
  },
} as const satisfies Record<string, CodeHelp>;
export type EvidenceCode = keyof typeof EVIDENCE_CODES;

/** Every warning that a job can give, apart from the findings in its wheels, which are `FINDING_CODES`. */
export const WARNING_CODES = {
  ...EVIDENCE_CODES,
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
  'benchmarks-unread': {
    meaning: 'A file in $BENCHMARK_DIR cannot be read, so no figures were recorded.',
    advice: 'Write only the JSON of pytest-benchmark or of Google Benchmark there.',
  },
  'already-published': {
    meaning: 'The channel already has this wheel from the same sources and settings, so the published file was tested.',
    advice: 'To publish a new build, raise the version or give the channel a "stamp".',
  },
} as const satisfies Record<string, CodeHelp>;
