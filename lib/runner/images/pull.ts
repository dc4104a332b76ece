import * as z from 'zod';
import { formatImage, type ImageReference, isDigest, parseImage } from '../../base/image-reference';
import type { TaskContext } from '../context';
import { FULL_DISK, JobFailure } from '../failure';
import type { ProgramResult } from '../processes';
import { type ContainerEngine, complaint, runEngine, runPatiently } from './engine';
import { findLogin, type Registries, whileLoggedIn } from './login';
import { hasRoomForImage, mayRemoveImages, removeOldImages } from './make-room';

/** The registry in the name of an image that exists only on this machine. */
export const THIS_MACHINE = 'localhost';

const Inspected = z.array(z.object({ Id: z.string(), RepoDigests: z.array(z.string()).nullish() }));

export interface StoredImage {
  /** `sha256:...` */
  readonly id: string;
  /** Its names with their digests. */
  readonly digests: readonly ImageReference[];
}

/** Makes an image ready to run. A tag is always pulled, since it may have moved; a digest only if the engine lacks it. */
export async function pullImage(
  engine: ContainerEngine,
  reference: string,
  registries: Registries,
  context: TaskContext,
): Promise<void> {
  const image = isDigest(reference) ? undefined : parseImage(reference);
  if (!image || image.registry === THIS_MACHINE) {
    await requireStoredImage(engine, reference, context);
    return;
  }
  const name = formatImage(image);
  if (image.digest && (await findStoredImage(engine, name, context))) return;

  if (mayRemoveImages(context) && !(await hasRoomForImage(context))) await removeOldImages(engine, context);
  context.log.line(`Pulling ${name}`);
  const pull = async (env?: NodeJS.ProcessEnv): Promise<void> => {
    const run = () => runPatiently(engine, ['pull', '--quiet', name], context, { env });
    let result = await run();
    if (isDiskFull(result) && mayRemoveImages(context)) {
      await removeOldImages(engine, context);
      result = await run();
    }
    if (result.code === 0) return;
    const why = context.log.secrets.redact(complaint(result));
    const advice = isDiskFull(result) ? `\n${FULL_DISK}` : '';
    throw new JobFailure('infrastructure', `Could not pull ${reference} from ${image.registry}: ${why}${advice}`);
  };
  const login = await findLogin(image, registries, context);
  await (login ? whileLoggedIn(engine, image.registry, login, context, pull) : pull());
}

function isDiskFull({ code, stderr }: ProgramResult): boolean {
  return code !== 0 && /no space left/i.test(stderr);
}

export async function requireStoredImage(
  engine: ContainerEngine,
  name: string,
  context: TaskContext,
): Promise<StoredImage> {
  const stored = await findStoredImage(engine, name, context);
  if (stored) return stored;
  throw new JobFailure('infrastructure', `${engine.program} has no image ${name} on this machine. Build or import it.`);
}

export async function findStoredImage(
  engine: ContainerEngine,
  name: string,
  context: TaskContext,
): Promise<StoredImage | undefined> {
  const { code, stdout } = await runEngine(engine, ['image', 'inspect', name], context);
  const [found] = code === 0 ? Inspected.parse(JSON.parse(stdout.trim() || '[]')) : [];
  return (
    found && { id: found.Id.replace(/^(sha256:)?/, 'sha256:'), digests: (found.RepoDigests ?? []).map(parseImage) }
  );
}
