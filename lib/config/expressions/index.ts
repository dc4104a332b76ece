export { possibleImages, resolveEarly, resolveImage } from './images';
export { EXECUTION_NAMES, parseTemplate } from './parse';
export { resolveSettings } from './settings';
