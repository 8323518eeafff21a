# Sourced by the other scripts: makes .conda/ from environment.yml when that has changed, puts its
# tools first on PATH, and defines `build`. Everything goes to standard error.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
prefix=$root/.conda

# create_environment FILE PREFIX, for the platform that CONDA_SUBDIR names or else for this one
create_environment() {
  local tool
  if tool=$(command -v micromamba || command -v mamba || command -v conda); then
    CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$tool" env create --quiet --prefix "$2" --file "$1"
  else
    python3 -m pip install --quiet --upgrade --target "$root/.conda-tools" py-rattler pyyaml
    PYTHONPATH=$root/.conda-tools python3 "$root/scripts/create_environment.py" "$1" "$2"
  fi
  [[ ${CONDA_SUBDIR:-$(uname -m)} != *aarch64 ]] ||
    python3 "$root/scripts/relax_libstdcxx.py" "$2/lib"
}

wanted=$(<"$root/environment.yml")
# Whoever only builds needs nothing from this heading on.
[[ -z ${ONNX_MEMOPT_BUILD_ONLY:-} ]] || wanted=${wanted%%$'\n  # Tests and benchmarks'*}
if [[ $(cat "$prefix/environment.yml" 2>/dev/null) != "$wanted"* ]]; then
  echo "Setting up $prefix ..." >&2
  rm -rf "$prefix"
  mkdir -p "$root/.conda-tools"
  echo "$wanted" >"$root/.conda-tools/environment.yml"
  create_environment "$root/.conda-tools/environment.yml" "$prefix" >&2
  mv "$root/.conda-tools/environment.yml" "$prefix/"
fi

prefix=$(cd "$prefix" && pwd -P)
export PATH=$prefix/bin:$PATH
# PyPI's ONNX Runtime would otherwise start its uploader in tests and benchmarks.
export ORT_DISABLE_TELEMETRY=1
export CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1 CCACHE_COMPILERCHECK=content

# configure FOLDER [CMAKE_OPTION]...
configure() {
  cmake -S "$root" -B "$root/$1" -G Ninja --log-level=WARNING \
    -DCMAKE_PREFIX_PATH="$prefix" -DCMAKE_BUILD_RPATH="$prefix/lib" \
    -DCMAKE_C_COMPILER="$prefix/bin/cc" -DCMAKE_CXX_COMPILER="$prefix/bin/c++" \
    -DCMAKE_CXX_COMPILER_LAUNCHER="$prefix/bin/ccache" \
    -DCMAKE_CXX_FLAGS_RELEASE="-O2 -DNDEBUG" "${@:2}" >&2
}

# build FOLDER TARGET [CMAKE_OPTION]...
build() {
  [[ -f $root/$1/build.ninja && $# -eq 2 ]] || configure "$1" "${@:3}"
  ninja -C "$root/$1" -j "${JOBS:-$(nproc)}" "$2" 2>&1 |
    sed -u -E '/^ninja: (Entering|no work)|Re-checking globbed/d' >&2
}
