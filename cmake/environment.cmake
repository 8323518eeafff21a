# The dependencies, for a build that does not start from scripts/, such as pip's or FetchContent's.
find_file(memopt_given_onnx lib/cmake/ONNX/ONNXConfig.cmake
          PATHS ${CMAKE_PREFIX_PATH} ENV CMAKE_PREFIX_PATH NO_DEFAULT_PATH NO_CACHE)
string(COMPARE EQUAL ${memopt_given_onnx} memopt_given_onnx-NOTFOUND memopt_lacks_onnx)
option(ONNX_MEMOPT_FETCH_DEPENDENCIES "Take the dependencies from conda-forge, into .conda/"
       ${memopt_lacks_onnx})

# Sets memopt_environment to the folder, and has find_package look there first.
function(memopt_use_environment)
  cmake_path(GET CMAKE_CURRENT_FUNCTION_LIST_DIR PARENT_PATH root)
  execute_process(
    # Pip's build isolation hides pip itself by these two variables.
    COMMAND ${CMAKE_COMMAND} -E env --unset=PYTHONPATH --unset=PYTHONNOUSERSITE
            ONNX_MEMOPT_BUILD_ONLY=1 bash -e ${root}/scripts/env.sh
    COMMAND_ERROR_IS_FATAL ANY)
  file(REAL_PATH ${root}/.conda memopt_environment)
  list(PREPEND CMAKE_PREFIX_PATH ${memopt_environment})
  list(PREPEND CMAKE_BUILD_RPATH ${memopt_environment}/lib)
  set(memopt_environment ${memopt_environment} PARENT_SCOPE)
  set(CMAKE_PREFIX_PATH ${CMAKE_PREFIX_PATH} PARENT_SCOPE)
  set(CMAKE_BUILD_RPATH ${CMAKE_BUILD_RPATH} PARENT_SCOPE)
endfunction()
