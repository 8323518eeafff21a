# What other projects see, through find_package or FetchContent alike.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Shared, so that a consumer needs no package for protobuf or ONNX.
add_library(onnx_memopt SHARED $<TARGET_OBJECTS:memopt_api>)
add_library(onnx_memopt::onnx_memopt ALIAS onnx_memopt)
target_link_libraries(onnx_memopt PRIVATE memopt_api)
target_compile_features(onnx_memopt PUBLIC cxx_std_20)
target_include_directories(onnx_memopt PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(onnx_memopt PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
set_target_properties(onnx_memopt onnx-memopt PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/onnx_memopt)
write_basic_package_version_file(onnx_memoptConfigVersion.cmake COMPATIBILITY SameMajorVersion)

install(TARGETS onnx-memopt)
install(TARGETS onnx_memopt EXPORT onnx_memopt)
install(DIRECTORY include/ TYPE INCLUDE)
install(FILES LICENSE third_party/README.md DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/onnx_memopt)
install(EXPORT onnx_memopt NAMESPACE onnx_memopt:: FILE onnx_memoptConfig.cmake
        DESTINATION ${package_folder})
install(FILES ${PROJECT_BINARY_DIR}/onnx_memoptConfigVersion.cmake DESTINATION ${package_folder})
