// Which machines a build suits: the questions that the page asks, and what each build's tags answer to them.

import { groupBy } from '../../../base/collections';
import { GPU_GROUPS } from '../../../wheels/gpus';
import { architectureOf, parseLinuxTag, parsePythonTag, parseTags } from '../../../wheels/names';
import { driverNeeded } from '../../../wheels/native/driver';
import { compareDotted } from '../../../wheels/native/manylinux';
import { runsOn } from '../../../wheels/runs-on';
import { admits } from '../../../wheels/version';
import { torchNeeded } from '../../install/selection';

/** What decides the machines that a build suits. */
interface Build {
  readonly version: string;
  readonly tags: readonly string[];
  readonly requiresPython?: string;
  readonly requires: readonly string[];
  readonly audit?: Parameters<typeof runsOn>[0];
}

/** Something besides the GPU and the driver in which users' machines differ. */
export interface Question {
  readonly name: string;
  /** As in "Your Python". */
  readonly noun: string;
  /** The answers worth offering because of this build. */
  answersOf(build: Build): string[];
  /** Whether the build's file with this tag suits the answer. */
  suits(build: Build, tag: string, answer: string): boolean;
}

const COMMON_PYTHONS = ['3.9', '3.10', '3.11', '3.12', '3.13', '3.14'];

const PYTHON: Question = {
  name: 'python',
  noun: 'Python',
  answersOf: ({ tags }) => [
    ...COMMON_PYTHONS,
    ...tags.map(parseTags).flatMap(({ pythons, abis }) => pythons.flatMap((one) => namedPython(one, abis[0]) ?? [])),
  ],
  suits({ requiresPython = '' }, tag, answer) {
    const version = answer.replace(/[^\d.]/g, '');
    const { pythons, abis } = parseTags(tag);
    const fits = (python: string): boolean => {
      const named = namedPython(python, abis[0]);
      if (!named) return python.startsWith('py3');
      return abis[0]?.startsWith('abi3') ? answer === version && compareDotted(named, version) <= 0 : named === answer;
    };
    return pythons.some(fits) && ['0', '99'].some((patch) => admits(requiresPython, `${version}.${patch}`));
  },
};

const TORCH: Question = {
  name: 'torch',
  noun: 'torch',
  answersOf: (build) => Array.from(torchOf(build).matchAll(/[=~>]=(\d+(?:\.\d+)+)/g), ([, version = '']) => version),
  suits: (build, _, answer) => admits(torchOf(build), answer),
};

const PLATFORM: Question = {
  name: 'platform',
  noun: 'platform',
  answersOf: ({ tags }) => tags.map(platformOf).filter((platform) => platform !== 'any'),
  suits: (_, tag, answer) => [answer, 'any'].includes(platformOf(tag)),
};

function platformOf(tag: string): string {
  const [platform = 'any'] = parseTags(tag).platforms;
  return architectureOf(platform) ?? platform;
}

/** The versions of torch that a build is for, whatever their label: by its requirement, or else by its own label. */
function torchOf({ requires, version }: Build): string {
  const labelled = /\+.*torch\.?(\d+\.\d+)/.exec(version)?.[1];
  return torchNeeded(requires)?.replace(/\+[^,]*/g, '') ?? (labelled ? `==${labelled}.*` : '');
}

const suitsAny = (question: Question, build: Build, answer: string): boolean =>
  build.tags.some((tag) => question.suits(build, tag, answer));

/** A question, with the answers that the page offers. */
export interface Asked extends Question {
  readonly answers: readonly string[];
}

/** The questions in which the builds of some project differ. Python is also asked beside the GPU. */
export function questionsFor(projects: readonly (readonly Build[])[], asksGpu: boolean): Asked[] {
  return [PYTHON, TORCH, PLATFORM].flatMap((question) => {
    const answers = inOrder(projects.flat().flatMap(question.answersOf));
    const differ = (builds: readonly Build[]): boolean =>
      answers.some((answer) => new Set(builds.map((build) => suitsAny(question, build, answer))).size > 1);
    return (asksGpu && question === PYTHON) || projects.some(differ) ? { ...question, answers } : [];
  });
}

/** The answers that a build's files suit, as `3.11,3.12;2.8`: a list for each question. A `|` parts its platforms. */
export function suitedAnswers(build: Build, questions: readonly Asked[]): string {
  const ofPlatform = (tags: string[]): string[][] =>
    questions.map((question) => question.answers.filter((answer) => suitsAny(question, { ...build, tags }, answer)));
  return Array.from(groupBy(build.tags, platformOf).values(), (tags) => ofPlatform(tags).join(';')).join('|');
}

/** Whether `build` suits some machine that none of `others` does. */
export function suitsMore(build: Build, others: readonly Build[]): boolean {
  const sameTorch = others.filter((other) => TORCH.answersOf(build).every((torch) => suitsAny(TORCH, other, torch)));
  const gpus = GPU_GROUPS.map(({ capability }) => capability).filter((gpu) => runsWhole(build, gpu));
  const suitsGpu = (other: Build, gpu: string): boolean =>
    runsOn(other.audit, gpu) === undefined ||
    (runsWhole(other, gpu) && compareDotted(floorOf(other, gpu), floorOf(build, gpu)) <= 0);
  return build.tags.some((tag) =>
    PYTHON.answersOf(build).some((python) => {
      if (!PYTHON.suits(build, tag, python)) return false;
      const rivals = sameTorch.filter((other) =>
        other.tags.some(
          (own) =>
            PYTHON.suits(other, own, python) &&
            (platformOf(tag) === 'any' || PLATFORM.suits(other, own, platformOf(tag))),
        ),
      );
      return rivals.length === 0 || gpus.some((gpu) => !rivals.some((other) => suitsGpu(other, gpu)));
    }),
  );
}

/** A text that is the same for builds that suit the same machines. */
export const reachOf = (build: Build): string =>
  JSON.stringify([inOrder(build.tags), build.requiresPython, torchOf(build), build.audit]);

const runsWhole = ({ audit }: Build, gpu: string): boolean => ['yes', 'jit'].includes(runsOn(audit, gpu) ?? 'no');
const floorOf = ({ audit }: Build, gpu: string): string => driverNeeded(audit, gpu) ?? '0.0';

const inOrder = (items: readonly string[]): string[] =>
  [...new Set(items)].sort((a, b) => a.localeCompare(b, 'en', { numeric: true }));

/** `3.11`, `3.13t` or `PyPy 3.10`. Undefined for a tag such as `py3`, which names no interpreter. */
function namedPython(python: string, abi = ''): string | undefined {
  const { interpreter, major, minor } = parsePythonTag(python) ?? {};
  if (minor === undefined || (interpreter !== 'cp' && interpreter !== 'pp')) return undefined;
  return `${interpreter === 'pp' ? 'PyPy ' : ''}${major}.${minor}${/^cp\d+t$/.test(abi) ? 't' : ''}`;
}

/** `3.10, 3.11, 3.13t`; or, for a wheel that suits any Python, what its metadata requires. */
export function pythonsOf(tags: readonly string[], requiresPython: string | undefined): string {
  const versions = tags.flatMap((tag) => {
    const { pythons, abis } = parseTags(tag);
    const [abi = ''] = abis;
    return pythons.map((python) => {
      const named = namedPython(python, abi);
      if (!named) return python.startsWith('py') ? (requiresPython ?? 'Any') : python;
      return abi.startsWith('abi3') ? `${named} and later` : named;
    });
  });
  return inOrder(versions).join(', ');
}

/** `Linux x86_64, glibc 2.28+`. The glibc is the newer of what a tag claims and what `symbolTags` show to be needed. */
export function platformsOf(tags: readonly string[], symbolTags: readonly string[]): string {
  const platforms = tags.map((tag) => {
    // A wheel may have several platform tags, joined by dots. It claims the oldest glibc among them.
    const aliases = parseTags(tag).platforms;
    const { machine, isMusl } = parseLinuxTag(aliases[0] ?? '') ?? {};
    if (machine === undefined || isMusl) return aliases[0] === 'any' ? 'Any' : aliases.join(', ');
    const claimed = inOrder(aliases.flatMap(glibcOf)).slice(0, 1);
    const glibc = inOrder([...claimed, ...symbolTags.filter((other) => other.endsWith(machine)).flatMap(glibcOf)]).at(
      -1,
    );
    return `Linux ${machine}${glibc ? `, glibc ${glibc}+` : ''}`;
  });
  return inOrder(platforms).join('; ');
}

function glibcOf(platform: string): string[] {
  const glibc = parseLinuxTag(platform)?.glibc;
  return glibc ? [`2.${glibc}`] : [];
}
