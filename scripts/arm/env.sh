# Sourced on Debian 12 for x86-64: makes .conda-arm/, with all that builds and runs the project for
# aarch64, and defines `build_arm`. A part is made again when its recipe below has changed.
#
#   tools/      the cross compiler
#   libraries/  what the project links to, laid out as .conda/ is on an Arm machine
#   system/     Debian's files for arm64, with Python and its packages: the root of every emulation
#   bin/        `emulate PROGRAM`, and `python` and `onnx-memopt` under that emulator
#   kernel/     Debian's Linux for the emulated board
#   paged_kernels/  Linux with pages of 16 and of 64 KiB, which is built only when a test asks for it
source "$(dirname "${BASH_SOURCE[0]}")/../env.sh"
mkdir -p "$root/.conda-arm"
arm=$(cd "$root/.conda-arm" && pwd -P)
cross_options=(-DCMAKE_TOOLCHAIN_FILE="$root/cmake/aarch64_toolchain.cmake"
  -DCMAKE_PREFIX_PATH="$arm/libraries" -DCMAKE_BUILD_RPATH="$arm/libraries/lib")
# Debian's Python has the version of the environment's, whose headers suit both processors.
python_options=(-DPython_EXECUTABLE="$prefix/bin/python" -DPython_INCLUDE_DIR="$prefix/include/python3.11"
  -Dnanobind_DIR="$(python -m nanobind --cmake_dir)" -DSKBUILD_SOABI=cpython-311-aarch64-linux-gnu)

# need PROGRAM:PACKAGE...
need() {
  local pair missing=()
  for pair; do hash "${pair%:*}" 2>/dev/null || missing+=("${pair#*:}"); done
  [[ ${#missing[@]} -gt 0 ]] || return 0
  apt-get update --quiet=2
  apt-get install --quiet=2 --yes -o Acquire::Retries=3 --no-install-recommends "${missing[@]}"
}

# apt_arm PROGRAM ARGUMENT...: one of apt's programs, for arm64 and with a state of its own.
apt_arm() {
  "$1" --quiet=2 -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Acquire::Retries=3 \
    -o Dir::State="$arm/apt" -o Dir::State::status=/dev/null -o Dir::Cache="$arm/apt" \
    -o APT::Sandbox::User="$(id -un)" "${@:2}"
}

# unpack_debian FOLDER PACKAGE..., with what they depend on
unpack_debian() {
  local package
  mkdir -p "$1" "$arm"/apt/{lists,archives}/partial
  # Another source of this machine may have nothing for arm64. If Debian's fails, the next line does.
  apt_arm apt-get update 2>/dev/null || true
  apt_arm apt-get install --yes --download-only --no-install-recommends "${@:2}"
  for package in "$arm"/apt/archives/*.deb; do dpkg --extract "$package" "$1"; done
  rm "$arm"/apt/archives/*.deb
}

# once PART [INPUT]...: runs make_PART, unless that made the folder PART from the same files.
once() {
  local recipe
  recipe=$(declare -f "make_$1" && cat /dev/null "${@:2}")
  [[ $(cat "$arm/$1/.recipe" 2>/dev/null) != "$recipe" ]] || return 0
  echo "Setting up $arm/$1 ..." >&2
  rm -rf "${arm:?}/$1"
  "make_$1" >&2
  echo "$recipe" >"$arm/$1/.recipe"
}

# pip_arm FOLDER REQUIREMENT...: installs what pip would on Ubuntu 22.04 for Arm, which has glibc 2.35.
pip_arm() {
  pip install --quiet --only-binary :all: --platform=manylinux2014_aarch64 \
    --platform=manylinux_2_{17..35}_aarch64 --target "$@"
}

make_tools() { create_environment "$root/scripts/arm/tools.yml" "$arm/tools"; }

make_system() {
  unpack_debian "$arm/system" python3 libstdc++6 busybox
  pip_arm "$arm/system/usr/lib/python3/dist-packages" onnxruntime==1.26.0 onnx==1.22.0 numpy pytest
  # Compiling it under the emulator would take most of each start.
  python -m compileall -q "$arm/system/usr/lib/python3.11"
}

make_libraries() {
  local into=$arm/libraries work=$arm/libraries/work name
  CONDA_SUBDIR=linux-aarch64 CONDA_OVERRIDE_GLIBC=2.34 \
    create_environment "$root/scripts/arm/libraries.yml" "$into"
  unpack_debian "$into" libgmock-dev
  mkdir -p "$work" "$into/share/cmake"
  # Headers are the same for every processor.
  for name in include/{boost,CLI,flatbuffers,nlohmann,onnxruntime,xxhash.h} \
    share/cmake/{CLI11,nlohmann_json}; do
    ln -s "$prefix/$name" "$into/$name"
  done
  ln -s "$arm"/system/usr/lib/python3/dist-packages/onnxruntime/capi/libonnxruntime.so.* \
    "$into/lib/libonnxruntime.so"

  pip download --quiet --no-deps --no-binary onnx --dest "$work" onnx==1.22.0
  tar --extract --file "$work"/onnx-*.tar.gz --directory "$work" --strip-components 1
  # Left to itself, ONNX would take the protobuf for x86-64, and hide functions that we call.
  printf '%s\n' 'find_package(Protobuf CONFIG REQUIRED)' 'add_compile_options(-fvisibility=default)' \
    >"$work/first.cmake"
  cmake -S "$work" -B "$work/build" -G Ninja --log-level=WARNING "${cross_options[@]}" \
    -DCMAKE_CXX_COMPILER_LAUNCHER="$prefix/bin/ccache" -DCMAKE_CXX_FLAGS_RELEASE="-O1 -DNDEBUG" \
    -DCMAKE_PROJECT_INCLUDE="$work/first.cmake" --install-prefix "$into" -DCMAKE_INSTALL_RPATH=\$ORIGIN \
    -DONNX_CUSTOM_PROTOC_EXECUTABLE="$arm/tools/bin/protoc" -DONNX_USE_PROTOBUF_SHARED_LIBS=ON \
    -DBUILD_SHARED_LIBS=ON -DONNX_USE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=30
  ninja -C "$work/build" -j "${JOBS:-$(nproc)}" install >"$work/log" || { cat "$work/log"; return 1; }
  python "$root/scripts/relax_libstdcxx.py" "$into/lib"
  rm -r "$work"
}

make_kernel() {
  # The package that names the newest, without the tools that would install it.
  local image
  image=$(apt_arm apt-cache depends linux-image-cloud-arm64 | grep -om1 'linux-image-[0-9].*')
  mkdir "$arm/kernel"
  (cd "$arm/kernel" && apt_arm apt-get download "$image")
  dpkg --fsys-tarfile "$arm"/kernel/*.deb | tar --extract --to-stdout --wildcards './boot/vmlinuz*' \
    >"$arm/kernel/Image"
  rm "$arm"/kernel/*.deb
}

make_paged_kernels() {
  need aarch64-linux-gnu-gcc:gcc-aarch64-linux-gnu gcc:gcc make:make flex:flex bison:bison bc:bc xz:xz-utils
  local work=$arm/paged_kernels/work kib
  # The kernel's own tools are built with the system's compiler.
  local make=(env PATH=/usr/bin:/bin make --silent --directory "$work" --jobs "${JOBS:-$(nproc)}"
    ARCH=arm64 CROSS_COMPILE=aarch64-linux-gnu-)
  mkdir -p "$work"
  (cd "$work" && apt_arm apt-get download linux-source-6.1)
  dpkg --fsys-tarfile "$work"/*.deb | tar --extract --to-stdout --wildcards '*/linux-source-*.tar.xz' |
    tar --extract --xz --directory "$work" --strip-components 1
  for kib in 16 64; do
    printf 'CONFIG_%s=y\n' "ARM64_${kib}K_PAGES" ARM64_VA_BITS_48 CC_OPTIMIZE_FOR_SIZE \
      SERIAL_AMBA_PL011{,_CONSOLE} PCI{,_HOST_GENERIC,_MSI} BLK_DEV_NVME EXT4_FS TMPFS DEVTMPFS \
      BINFMT_{ELF,SCRIPT} CGROUPS MEMCG TRANSPARENT_HUGEPAGE{,_ALWAYS} >"$work/wanted"
    "${make[@]}" KCONFIG_ALLCONFIG=wanted allnoconfig Image
    mv "$work/arch/arm64/boot/Image" "$arm/paged_kernels/$kib"
  done
  rm -r "$work"
}

# script FILE COMMAND
script() { printf '#!/bin/sh\nexec %s "$@"\n' "$2" >"$1" && chmod +x "$1"; }

make_bin() {
  mkdir "$arm/bin"
  script "$arm/bin/emulate" "qemu-aarch64 -cpu \"\${QEMU_CPU:-cortex-a72}\" -L '$arm/system'"
  script "$arm/bin/onnx-memopt" "'$arm/bin/emulate' '$root/build-arm/bin/onnx-memopt'"
  # ONNX Runtime would otherwise read this machine's, and some versions crash on that.
  mkdir -p "$arm/system/proc"
  printf 'processor\t: %s\nCPU implementer\t: 0x41\nCPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: 0xd08\nCPU revision\t: 3\n\n' \
    $(seq 0 $(($(nproc --all) - 1))) >"$arm/system/proc/cpuinfo"
  # Python finds its library from the name that it is started by, and starts its children by it.
  script "$arm/system/usr/bin/emulated-python" "'$arm/bin/emulate' -0 \"\$0\" '$arm/system/usr/bin/python3'"
  ln -s "$arm/system/usr/bin/emulated-python" "$arm/bin/python"
}

# build_arm TARGET, in build-arm/
build_arm() {
  [[ -f $root/build-arm/build.ninja ]] || configure build-arm "${cross_options[@]}" "${python_options[@]}"
  build build-arm "$1"
}

need qemu-aarch64:qemu-user qemu-system-aarch64:qemu-system-arm mke2fs:e2fsprogs
once tools "$root/scripts/arm/tools.yml"
once system
once libraries "$root/scripts/arm/libraries.yml"
once kernel
once bin "$arm/system/.recipe"
