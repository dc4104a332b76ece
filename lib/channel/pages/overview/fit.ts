// Which machines a build suits: the questions that the page asks, and what each build answers to them.
import { groupBy } from '../../../base/collections';
import { admits, driverNeeded, GPU_GROUPS, runsOn } from '../../../wheels';
import { compareDotted } from '../../../wheels/native/manylinux';
import { architectureOf, parseTags } from '../../../wheels/tags';
import { torchNeeded } from '../../install/needs';
import type { BuildSummary } from './summary';
import { inOrder, namedPython } from './tags';

type Build = BuildSummary;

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
function torchOf({ requires = [], version }: Build): string {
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
