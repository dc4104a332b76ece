export { failSynth as refuse } from './fail-synth';
