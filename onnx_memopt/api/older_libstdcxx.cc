// GCC 13 and later emit calls to these three, which GCC 12's libstdc++ lacks. A process has one
// libstdc++, often the system's and loaded before us, so the libraries carry hidden copies.
#include <cxxabi.h>

#include <exception>
#include <ios>
#include <string>

#if defined(_GLIBCXX_RELEASE) && _GLIBCXX_RELEASE >= 13

template void std::string::_M_replace_cold(char*, size_t, const char*, size_t, size_t);

extern "C" [[gnu::weak]] void __cxa_call_terminate(void* exception) noexcept {
  if (exception != nullptr) abi::__cxa_begin_catch(exception);
  std::terminate();
}

// std::ios_base_library_init, which only stands for a library that sets up its own streams.
extern "C" [[gnu::weak]] void _ZSt21ios_base_library_initv() {}
static const std::ios_base::Init kStreams;

#endif
