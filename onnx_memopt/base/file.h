#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace onnx_memopt {

// A regular file, open for reading. Errors name the file and the cause.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  int64_t size() const { return size_; }
  void Read(int64_t offset, int64_t length, char* into) const;

 private:
  std::string name_;
  int descriptor_ = -1;
  int64_t size_ = 0;
};

// Refuses a file of more than `max_bytes`.
std::string ReadFile(const std::filesystem::path& path, int64_t max_bytes);

// Writes beside `path`, and replaces it only in Commit(), so a failure loses nothing. A link is
// followed, and a device or pipe is written directly.
class OutputFile {
 public:
  explicit OutputFile(const std::filesystem::path& path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void Write(std::string_view bytes);
  // Ends the writing, and shows any failure of it, without yet replacing anything.
  void Close();
  void Commit();

 private:
  [[noreturn]] void FailWithErrno() const;

  std::string name_;
  std::filesystem::path target_;
  std::string temporary_;
  int descriptor_ = -1;
};

void WriteFile(const std::filesystem::path& path, std::string_view bytes);

}  // namespace onnx_memopt
