file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(memopt_exports STATIC ${sources})
target_link_libraries(memopt_exports PUBLIC memopt_plan memopt_runtime PRIVATE ${ONNX_LIBRARIES})
target_link_libraries(memopt_cli PUBLIC memopt_exports)
