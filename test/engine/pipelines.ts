import { type Memory, memoryStore } from '../support/memory-store';
import { tempFolder } from '../support/paths';
import { Simulation } from '../support/simulation';

const SOURCES = `
name: demo
sources:
  core: { url: https://git.example/core.git }
  rules: { url: https://git.example/rules.git }
`;

/** Two wheels, a fixture, and tests that need different parts of them. */
export const DEBUGGER = `
wheels:
  core: { source: core, module: core }
  rules: { source: rules, module: rules }
fixtures:
  models: { source: core, image: "nvcr.example/onnx:1", command: generate }
tests:
  torch:
    matrix: { tag: [old, new] }
    image: nvcr.example/torch:\${{ matrix.tag }}
    source: core
    needs: [models, core]
    command: pytest
  lint: { source: rules, needs: [rules], compute: cpu-small, command: pytest }
`;

export const SIMPLE = `
wheels:
  core: { source: core }
tests:
  unit: { source: core, command: pytest }
`;

export const CORE = 'core-1.0-py3-none-any.whl';
export const RULES = 'rules-1.0-py3-none-any.whl';
export const DAY = 24 * 3600 * 1000;

export const simulate = (jobs: string) => new Simulation(tempFolder(), SOURCES + jobs);

export const simulateInMemory = (jobs: string, memory: Memory = new Map()) =>
  new Simulation('/store', SOURCES + jobs, (location) => memoryStore(memory, location));
