# Another project that uses ours: installed, or with -DREPOSITORY=URL fetched.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES C CXX)

if(REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(onnx_memopt GIT_REPOSITORY ${REPOSITORY} GIT_TAG ${COMMIT})
  FetchContent_MakeAvailable(onnx_memopt)
else()
  find_package(onnx_memopt 0.1 REQUIRED)
endif()

add_executable(consumer consumer.cc arena_bytes.c)
target_link_libraries(consumer PRIVATE onnx_memopt::onnx_memopt onnx_memopt::reader)
