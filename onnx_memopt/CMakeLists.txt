# One static library a folder. DEPENDS is the only way a folder may include another.
function(memopt_module name)
  cmake_parse_arguments(PARSE_ARGV 1 module "" "" "DEPENDS;USES")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cc)
  add_library(memopt_${name} STATIC ${sources})
  target_include_directories(memopt_${name} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}> $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  list(TRANSFORM module_DEPENDS PREPEND memopt_)
  target_link_libraries(memopt_${name} PUBLIC ${module_DEPENDS} PRIVATE ${module_USES})
endfunction()

memopt_module(base)
target_link_libraries(memopt_base PUBLIC fmt::fmt onnx_memopt_headers Threads::Threads)
memopt_module(pack DEPENDS base)
memopt_module(io DEPENDS base USES ${ONNX_LIBRARIES})
memopt_module(shapes DEPENDS io USES ${ONNX_LIBRARIES})
