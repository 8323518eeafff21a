# tiny_runtime/ needs an exported header: its first lines say how to build it.
add_executable(read_plan read_plan.c)
target_link_libraries(read_plan PRIVATE onnx_memopt::reader)

add_executable(run_model run_model.cc)
target_link_libraries(run_model PRIVATE onnx_memopt::onnx_memopt)
