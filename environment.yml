name: onnx-memopt
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Build
  - cxx-compiler
  - c-compiler
  - cmake
  - ninja
  - ccache
  # Libraries
  - libonnx=1.22
  - libprotobuf>=6.33,<7.36
  - libboost-headers=1.91
  - cli11=2.7
  - nlohmann_json=3.12
  - fmt=12
  - xxhash=0.8
  - flatbuffers=25.12
  - onnxruntime-cpp=1.24.*=*cpu
  # Tests and benchmarks
  - gtest=1.17
  - gmock=1.17
  - benchmark=1.9
  - python=3.11
  - onnx=1.22
  - onnxruntime=1.26.*=*cpu
  - pytest
  - sympy
  - jsonschema
  - matplotlib-base
  # The Python package
  - pip
  - nanobind
  - scikit-build-core
  # Linters
  - clang-tools=22.1
  - clang-22=22.1
  - ruff
  - mypy
  - actionlint
