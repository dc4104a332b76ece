# released-template.json.gz is what version 0.2.0 made of this file, in the app of `init --cdk`.
name: demo
parameters:
  Size: { type: integer, default: 1 }
sources:
  code: { path: code }
wheels:
  demo: { source: code, module: demo, command: 'cp *.whl "$OUTPUT_DIR"' }
fixtures:
  gpu: { optional: true, command: 'echo 1 > "$OUTPUT_DIR/one"' }
tests:
  unit:
    compute: cpu-small
    needs: [demo]
    results: exit-code
    secrets: { TOKEN: ci/token }
    env: { SIZE: "${{ Parameters.Size }}" }
    command: python -c "import demo; print('size', $SIZE, 'of', demo.__version__)"
