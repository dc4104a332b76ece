# yaml-language-server: $schema=../../schema/pipeline.schema.json
name: debugger

parameters:
  BuildType: { type: string, default: nightly, allowed: [pr, nightly, release] }
  ZeroCodeChange: { type: string, default: disable, allowed: [enable, disable] }

sources:
  core: { url: https://github.com/awslabs/sagemaker-debugger.git, ref: master }
  rules: { url: https://github.com/awslabs/sagemaker-debugger-rules.git, secret: ci/github-token }

wheels:
  rules: &build
    source: rules
    module: smdebug_rules
    install: [setuptools, wheel]
    env: { build_type: "${{ Parameters.BuildType }}" }
    command: |
      if [ "$build_type" = release ]; then set -- --release; fi
      python setup.py "$@" bdist_wheel --universal --dist-dir "$OUTPUT_DIR"
  core: { <<: *build, source: core, module: smdebug }

tests:
  pytorch: &test
    image: 763104351884.dkr.ecr.us-east-1.amazonaws.com/pytorch-training:1.8.1-gpu-py36-cu111-ubuntu18.04
    framework: torch
    source: core
    extraSources: [rules]
    install: [pytest, pytest-html, pytest-cov, wheel]
    env:
      <<: &switches
        build_type: ${{ Parameters.BuildType }}
        zero_code_change_test: ${{ Parameters.ZeroCodeChange }}
      run_pytest_pytorch: enable
    command: |
      bash config/tests.sh
      if [ "$build_type" != pr ]; then cd "$RULES_DIR"; bash config/tests.sh; fi
    timeout: 3h
    artifacts: [upload]
  tensorflow2:
    <<: *test
    image: 763104351884.dkr.ecr.us-east-1.amazonaws.com/tensorflow-training:2.4.1-gpu-py37-cu110-ubuntu18.04
    framework: tensorflow
    install: [pytest, pytest-html, pytest-cov, wheel, tensorflow_datasets==4.0.1]
    env: { <<: *switches, run_pytest_tensorflow2: enable }
  mxnet:
    <<: *test
    image: 763104351884.dkr.ecr.us-east-1.amazonaws.com/mxnet-training:1.8.0-gpu-py37-cu110-ubuntu16.04
    framework: mxnet
    awsCredentials: true # its zero-code-change tests publish to SNS
    env: { <<: *switches, run_pytest_mxnet: enable }
  xgboost:
    <<: *test
    image: 683313688378.dkr.ecr.us-east-1.amazonaws.com/sagemaker-xgboost:1.2-1
    framework: xgboost
    setup: python3 -m pip install --ignore-installed PyYAML
    env: { <<: *switches, run_pytest_xgboost: enable }

channels:
  nightly: { stamp: dev }
  stable: { parameters: { BuildType: release } }

publish: { channel: nightly, datedFolders: true }
