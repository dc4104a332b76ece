name: smoke

sources:
  code: { path: project }

wheels:
  wheel: { source: code, module: gpu_wheels_smoke, compute: cpu-small, timeout: 10m }

tests:
  gpu:
    source: code
    compute: gpu-small
    image: public.ecr.aws/docker/library/python:3.12-slim
    install: [pytest]
    command: python -m pytest test_fill.py
    awsCredentials: true
    timeout: 10m
  bare:
    source: code
    compute: cpu-small
    install: [pytest]
    command: python -m pytest test_machine.py
    optional: true
    allow: [gpu-unused]
    timeout: 10m

publish: { channel: nightly }
