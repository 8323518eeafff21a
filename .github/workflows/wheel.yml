name: Wheel

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  ORT_DISABLE_TELEMETRY: "1"

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        # A wheel may need a glibc as new as that of the machine that built it, so build on an old one.
        machine: [ubuntu-22.04, ubuntu-22.04-arm]
        # Each is tried on a system that has this Python. From 3.12 on, one wheel serves every later one.
        python:
          - { version: "3.10", system: "ubuntu:22.04" }
          - { version: "3.11", system: "debian:12" }
          - { version: "3.12", system: "ubuntu:24.04" }
    runs-on: ${{ matrix.machine }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python.version }}
      - name: Build
        run: pip wheel --no-deps --wheel-dir dist .
      - name: Check that the tag names this version, and try the wheel where there is no compiler
        run: |
          docker run --rm --interactive --volume "$PWD:/source:ro" --workdir /source \
            --env GITHUB_REF_NAME --env ORT_DISABLE_TELEMETRY --env DEBIAN_FRONTEND=noninteractive \
            ${{ matrix.python.system }} bash -e <<'END'
          apt-get update </dev/null
          apt-get install --yes --no-install-recommends python3-venv </dev/null
          python3 -m venv /venv
          /venv/bin/pip install --only-binary :all: dist/*.whl onnx onnxruntime
          test "v$(/venv/bin/onnx-memopt --version)" = "$GITHUB_REF_NAME"
          /venv/bin/python tests/packages/use_wheel.py models/small_cnn.onnx onnx_memopt onnx onnxruntime
          END
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.machine }}-${{ matrix.python.version }}
          path: dist/*.whl
