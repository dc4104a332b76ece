import { main } from '../lib/runner/main';

void main(process.env).then((status) => {
  process.exitCode = status;
});
