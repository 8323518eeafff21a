# The compiled libraries for aarch64. This is the oldest protobuf that the project accepts.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libprotobuf=6.33.5
  - fmt=12
