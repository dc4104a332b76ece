export { type ContainerEngine, findEngine } from './engine';
export { pullImage } from './pull';
