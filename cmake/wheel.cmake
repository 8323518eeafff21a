# The wheel: the module, and beside it every library that it needs, bar the C and C++ runtimes.
find_program(PATCHELF patchelf REQUIRED NO_CACHE)
install(TARGETS _core RUNTIME_DEPENDENCY_SET wheel DESTINATION onnx_memopt)
install(RUNTIME_DEPENDENCY_SET wheel DESTINATION onnx_memopt/libs
        PRE_EXCLUDE_REGEXES ${memopt_c_runtime} "^libstdc\\+\\+" "^libgcc_s")
install(CODE "set(patchelf [[${PATCHELF}]])\nset(module $<TARGET_FILE_NAME:_core>)")
install(SCRIPT ${CMAKE_CURRENT_LIST_DIR}/rename_libraries.cmake)
