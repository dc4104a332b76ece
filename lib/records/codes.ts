import * as z from 'zod';
import { type CodeHelp, EVIDENCE_FAULTS } from '../config/warning-codes';

/** Every reason for which a job or a run can fail, in the order in which a job would meet them. */
export const FAILURE_CODES = {
  'bad-expression': {
    meaning: "An expression in the job's settings could not be worked out from the results of earlier jobs.",
    advice: 'Correct the expression, or what the earlier job writes to $RESULT_FILE.',
  },
  'fixture-clash': {
    meaning: 'Two fixtures that the job needs hold different files at the same path.',
    advice: 'Have each fixture job write into a folder of its own.',
  },
  'unsupported-gpu': {
    meaning: "The test's GPU can run none of the CUDA kernels of a wheel that it needs.",
    advice: 'Add that GPU to the wheel\'s "cudaArchs", or choose another "compute". "allow" accepts this code.',
  },
  unpublishable: {
    meaning: 'The channel would refuse a wheel that the job built, so no test was started for it.',
    advice: 'Most often the version is published already. Raise it, or give the channel a "stamp".',
  },
  budget: {
    meaning: "The job's timeout is longer than the GPU minutes that the run has left.",
    advice: 'Shorten its "timeout", or raise "maxGpuMinutes".',
  },
  source: {
    meaning: 'A source or a published wheel is not what the description says it is.',
    advice: 'Check the "url", "ref", "paths" or "subdirectory" that the message names.',
  },
  'no-gpu': {
    meaning: 'The job asked for a GPU and found too few, or CUDA_VISIBLE_DEVICES hid them from its tests.',
    advice: 'On a machine with no GPU, run with --cpu. If the job needs none, give it a CPU compute.',
  },
  setup: {
    meaning: 'The job\'s "setup" failed, or a secret, a Python or a shell that the job needs is missing.',
    advice: "Read the message, and the end of the job's log.",
  },
  install: {
    meaning: 'A requirement or a wheel could not be installed, or the framework is absent.',
    advice: "The log has pip's reason. Check that the wheel was built for the job's Python.",
  },
  lock: {
    meaning: 'A job that repeats an earlier run could not install a package at the version that it had then.',
    advice: 'Rerun with --fresh to take what the index has now.',
  },
  'gpu-unusable': {
    meaning: "The job's framework could not do one small sum on the GPU.",
    advice: 'Choose an image or a build of the framework that supports this GPU and its driver.',
  },
  command: {
    meaning: "The job's command, or its default build, exited with an error.",
    advice: "Read the end of the job's log.",
  },
  'wheel-changed': {
    meaning: 'The installed files of a wheel were changed, added to or overwritten by another wheel.',
    advice: 'Do not reinstall or edit the package in a test. Test wheels that hold the same files in separate jobs.',
  },
  'module-not-from-wheel': {
    meaning:
      'A test used code from the checkout or from another copy in place of the wheel, or the wheel does not import.',
    advice: "Add what is missing to the build's packages, or have the test tool install the wheel in $WHEELS_DIR.",
  },
  'framework-changed': {
    meaning: 'The job\'s "framework" was replaced by another version or build, or a test ran with another.',
    advice:
      'Relax the requirement that replaced it, or start from a version that meets it, in "install" or in the image.',
  },
  'tests-failed': {
    meaning:
      'A test failed, or a call of pytest or unittest crashed, broke off or never started, whatever the exit status was.',
    advice: 'The message names the first tests that failed, and the log has their output.',
  },
  'no-tests': {
    meaning: 'No test passed, fewer passed than "minPassed", or more were skipped than "maxSkipped".',
    advice:
      'Check the reasons for the skips. A test runner other than pytest and unittest must write a JUnit file in $JUNIT_DIR.',
  },
  shards: {
    meaning: 'The job has "shards", and it did not run pytest, or its shards did not all collect the same tests.',
    advice: "Give each test an id that is the same on every machine. Divide another test runner's work with a matrix.",
  },
  ...EVIDENCE_FAULTS,
  'no-benchmarks': {
    meaning: 'The job has "maxSlowdown", and it measured no benchmark.',
    advice: 'Use pytest-benchmark without xdist, or have Google Benchmark write its JSON into $BENCHMARK_DIR.',
  },
  slowdown: {
    meaning: 'In two attempts, a benchmark was slower than "maxSlowdown" allows.',
    advice: 'Find the cause with "gpu-wheels bisect", or run again with --accept-slowdown.',
  },
  'bad-output': {
    meaning: "$RESULT_FILE, a JUnit file or a benchmark's file cannot be read, or $RESULT_FILE holds a secret.",
    advice: 'Correct what the command writes there.',
  },
  'no-wheel': {
    meaning: 'A wheel job made no valid wheel of its project, or the release given to --from has none for that job.',
    advice: 'A wheel job\'s "command" must put its wheels in $OUTPUT_DIR.',
  },
  repair: {
    meaning: 'auditwheel or patchelf could not make the wheel portable.',
    advice: 'Install or exclude the library that the message names, or build in an older manylinux image.',
  },
  'bad-wheel': {
    meaning: 'The audit found an error in a wheel that the job built.',
    advice: 'Mend the build, or add the code of the finding to the job\'s "allow".',
  },
  'bad-sdist': {
    meaning: "The job's sdist could not be built, or it lacks a file that the wheel's build opened.",
    advice: 'Follow the remedy in the message.',
  },
  'check-install': {
    meaning: 'In a clean environment, the wheel could not be installed, or a part of it does not work.',
    advice: 'Follow the remedy in the message, or add the code of the finding to the job\'s "allow".',
  },
  'secret-leak': {
    meaning: 'A wheel or a fixture that the job made holds one of its secrets.',
    advice: 'Keep the job from writing the secret into the file that the message names. This cannot be allowed.',
  },
  timeout: {
    meaning: 'The job ran for longer than its "timeout".',
    advice: 'Raise the timeout. The message names the phase that the job was in.',
  },
  stopped: {
    meaning: 'The run was stopped before the job ended.',
    advice: 'Run again. The jobs that passed are not repeated.',
  },
  infrastructure: {
    meaning: 'The machine, its disk, the container engine, the driver, a registry or the store failed.',
    advice: 'Run again, and if it fails again run "gpu-wheels doctor".',
  },
} as const satisfies Record<string, CodeHelp>;
type FailureCode = keyof typeof FAILURE_CODES;

/** The codes that a record may hold. Earlier releases stored `no-kernels` for `unsupported-gpu`. */
const STORED_FAILURE_CODES = [...(Object.keys(FAILURE_CODES) as FailureCode[]), 'no-kernels'] as const;

export const Failure = z.object({ code: z.enum(STORED_FAILURE_CODES), message: z.string() });
export type Failure = z.infer<typeof Failure>;

export const JobWarning = z.object({ code: z.string(), message: z.string() });
export type JobWarning = z.infer<typeof JobWarning>;
