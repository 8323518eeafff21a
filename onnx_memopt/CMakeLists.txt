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
memopt_module(format DEPENDS base USES nlohmann_json::nlohmann_json)
memopt_module(target DEPENDS shapes USES ${ONNX_LIBRARIES} nlohmann_json::nlohmann_json)
include(${PROJECT_SOURCE_DIR}/cmake/presets.cmake)
memopt_module(graph DEPENDS target format)
memopt_module(passes DEPENDS graph pack)
# The verifier cannot link the planner's graph or passes.
memopt_module(verify DEPENDS target format USES ${ONNX_LIBRARIES})
memopt_module(plan DEPENDS passes verify)
memopt_module(report DEPENDS plan USES nlohmann_json::nlohmann_json)
include(${PROJECT_SOURCE_DIR}/cmake/html_page.cmake)
memopt_module(zoo DEPENDS shapes pack USES nlohmann_json::nlohmann_json)
memopt_module(cli DEPENDS zoo report USES CLI11::CLI11)
set_source_files_properties(cli/command.cc PROPERTIES
  COMPILE_OPTIONS -O1 COMPILE_DEFINITIONS ONNX_MEMOPT_VERSION="${PROJECT_VERSION}")
memopt_module(api DEPENDS cli)

add_executable(onnx-memopt main.cc)
target_link_libraries(onnx-memopt PRIVATE memopt_cli)
