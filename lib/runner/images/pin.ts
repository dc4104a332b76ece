import { messageOf } from '../../base/errors';
import { DOCKER_HUB, formatImage, type ImageReference, parseImage } from '../../base/image-reference';
import type { TaskContext } from '../context';
import { JobFailure } from '../failure';
import type { ContainerEngine } from './engine';
import { findLogin, type Registries } from './login';
import { findStoredImage, pullImage, requireStoredImage, THIS_MACHINE } from './pull';
import { fetchDigest } from './registry';

/** A name that will always mean this same image: `repository@digest`, or the id of a local image. */
export async function pinImage(
  written: string,
  registries: Registries,
  engine: () => Promise<ContainerEngine>,
  context: TaskContext,
): Promise<string> {
  const image = parseImage(written);
  if (context.plan.deployment.host === 'aws') return askRegistry(written, image, registries, context);

  if (image.registry === THIS_MACHINE) return (await requireStoredImage(await engine(), written, context)).id;
  if (image.digest) return formatImage(image);
  // `plan`, and a run whose jobs are all cached, can do without an engine.
  const workingEngine = (): Promise<ContainerEngine | undefined> => engine().catch(() => undefined);
  if (image.registry === DOCKER_HUB && !written.includes(DOCKER_HUB)) {
    const local = await workingEngine();
    const stored = local && (await findStoredImage(local, written, context));
    const neverPulled = stored?.digests.every(({ registry }) => registry === THIS_MACHINE);
    if (stored && neverPulled) return stored.id;
  }
  return askRegistry(written, image, registries, context).catch(async (error) => {
    const local = await workingEngine();
    if (!local) throw error;
    // The engine knows the user's logins, mirrors and certificates, and we do not.
    context.log.line(`${messageOf(error)}\nTrying to pull the image with ${local.program} instead.`);
    await pullImage(local, written, registries, context);
    return pulledDigest(local, image, context);
  });
}

async function askRegistry(
  written: string,
  image: ImageReference,
  registries: Registries,
  context: TaskContext,
): Promise<string> {
  if (image.registry === THIS_MACHINE) {
    throw new JobFailure('infrastructure', `CodeBuild cannot pull ${written}. Push it to a registry, such as ECR.`);
  }
  const login = await findLogin(image, registries, context);
  try {
    return formatImage({ ...image, digest: await fetchDigest(image, login, context) });
  } catch (error) {
    context.signal.throwIfAborted();
    throw new JobFailure('infrastructure', `Could not find ${written} in ${image.registry}: ${messageOf(error)}`);
  }
}

async function pulledDigest(engine: ContainerEngine, image: ImageReference, context: TaskContext): Promise<string> {
  const { id, digests } = await requireStoredImage(engine, formatImage(image), context);
  const own = digests.filter(
    ({ registry, repository }) => registry === image.registry && repository === image.repository,
  );
  // An image that was pushed or pulled more than once has several digests, and the registry may know only one of them.
  return own.length === 1 && own[0] ? formatImage(own[0]) : id;
}
