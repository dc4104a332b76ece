#!/usr/bin/env node
import { main } from '../lib/cli/program';

void main(process.argv.slice(2));
