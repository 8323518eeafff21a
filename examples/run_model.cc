// Runs a planned model of float tensors three times, with the C++ executor.
#include <onnx_memopt/executor.h>

#include <algorithm>
#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 2) throw onnx_memopt::Error("usage: run_model PLANNED.onnx");
  onnx_memopt::Executor executor(argv[1]);
  for (const float level : {0.0F, 0.5F, 1.0F}) {
    for (const std::string& name : executor.InputNames()) {
      std::ranges::fill(executor.Input(name).As<float>(), level);
    }
    executor.Run();
    const onnx_memopt::TensorView output = executor.Output(executor.OutputNames().at(0));
    for (const float number : output.As<float>()) std::cout << number << ' ';
    std::cout << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
