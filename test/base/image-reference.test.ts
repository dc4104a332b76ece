import { formatImage, imageProblem, parseImage } from '../../lib/base/image-reference';

const DIGEST = `sha256:${'a'.repeat(64)}`;

test.each([
  ['ubuntu', 'docker.io/library/ubuntu:latest'],
  ['ubuntu:18.04', 'docker.io/library/ubuntu:18.04'],
  ['pytorch/pytorch:2.5.1-cuda12.4', 'docker.io/pytorch/pytorch:2.5.1-cuda12.4'],
  ['index.docker.io/python', 'docker.io/library/python:latest'],
  ['NVCR.io/nvidia/pytorch:25.01-py3', 'nvcr.io/nvidia/pytorch:25.01-py3'],
  ['[::1]:5000/a', '[::1]:5000/a:latest'],
  [`a/b@sha512:${'b'.repeat(128)}`, `docker.io/a/b@sha512:${'b'.repeat(128)}`],
  ['localhost/mine', 'localhost/mine:latest'],
  ['registry:5000/a/b__c', 'registry:5000/a/b__c:latest'],
  [`ghcr.io/a/b:v1@${DIGEST}`, `ghcr.io/a/b@${DIGEST}`],
])('%s is %s', (written, full) => {
  expect(formatImage(parseImage(written))).toBe(full);
});

test.each([
  ['763104351884.dkr.ecr.us-west-2.amazonaws.com', { account: '763104351884', region: 'us-west-2' }],
  ['727897471807.dkr.ecr.cn-north-1.amazonaws.com.cn', { account: '727897471807', region: 'cn-north-1' }],
  ['111122223333.dkr-ecr.eu-west-1.on.aws', { account: '111122223333', region: 'eu-west-1' }],
  ['111122223333.dkr.ecr.us-east-1.amazonaws.com.example.com', undefined],
  ['public.ecr.aws', undefined],
])('the ECR registry of %s is %j', (host, ecr) => {
  expect(parseImage(`${host}/pytorch-training:2.5`).ecr).toEqual(ecr);
});

test.each([
  ['', 'a name has'],
  ['--privileged', 'a name has'],
  ['nvcr.io/NVIDIA/pytorch', 'lower-case'],
  ['https://nvcr.io/nvidia/pytorch', 'no scheme'],
  ['ubuntu:', 'a tag has'],
  ['ubuntu:22.04 ', 'a tag has'],
  ['ubuntu@sha256:abc', 'a digest is'],
  ['a_b.io/c', 'not a host'],
  ['a..io/c', 'not a host'],
  ['a..b_:1', 'a name has'],
  ['a'.repeat(256), 'at most 255'],
  [`a@sha512:${'b'.repeat(64)}`, 'a digest is'],
])('%j is refused', (written, why) => {
  expect(() => parseImage(written)).toThrow(why);
  expect(imageProblem(written)).toContain(why);
});
