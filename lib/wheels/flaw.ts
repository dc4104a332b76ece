/** What is wrong with a wheel, as a sentence. `withWheel` adds which wheel it is. */
export class Flaw extends Error {}
