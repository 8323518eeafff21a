# Read before project() when pip builds. With the environment's compiler the machine needs none,
# and with the settings of scripts/env.sh the two builds share one cache.
include(${CMAKE_CURRENT_LIST_DIR}/environment.cmake)
if(ONNX_MEMOPT_FETCH_DEPENDENCIES)
  memopt_use_environment()
  set(CMAKE_C_COMPILER ${memopt_environment}/bin/cc)
  set(CMAKE_CXX_COMPILER ${memopt_environment}/bin/c++)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${memopt_environment}/bin/ccache
      base_dir=${CMAKE_SOURCE_DIR} hash_dir=false compiler_check=content)
  set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG" CACHE STRING "")
endif()
