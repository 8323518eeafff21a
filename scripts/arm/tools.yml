# What runs on x86-64 to build for aarch64, besides the tools of environment.yml.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx_impl_linux-aarch64=15
  - sysroot_linux-aarch64=2.34
  # For protoc, whose version must be the library's.
  - libprotobuf=6.33.5
