#include "onnx_memopt/cli/command.h"

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"

namespace onnx_memopt::cli {
namespace {

constexpr int kExitCheckFailed = 1;
constexpr int kExitBadInput = 2;

int Report(std::string_view message, int status) {
  std::fputs(Format("error: {}\n", message).c_str(), stderr);
  return status;
}

std::string DescribeUsageError(const CLI::App& program, const CLI::ParseError& error) {
  if (!program.get_subcommands().empty() || program.remaining().empty()) {
    return Printable(error.what()) + "; see --help";
  }
  std::vector<std::string> names;
  for (const CLI::App* command : program.get_subcommands({})) names.push_back(command->get_name());
  const std::string word = program.remaining().front();
  const std::string suggestion = Suggestion(word, names);
  return Format("there is no command {}{}", Quoted(word),
                suggestion.empty() ? "; see --help" : suggestion);
}

}  // namespace

Command::Command(CLI::App& program, const std::string& name, const std::string& description)
    : command_(program.add_subcommand(name, description)) {}

void Command::Positional(const std::string& name, std::string& into, const std::string& help) {
  command_->add_option(name, into, help)->required()->type_name("");
}

void Command::Flag(const std::string& names, bool& into, const std::string& help) {
  command_->add_flag(names, into, help);
}

template <typename T>
void Command::Option(const std::string& names, const std::string& shown, T& into,
                     const std::string& help) {
  command_->add_option(names, into, help)->type_name(shown)->allow_extra_args(false);
}

template void Command::Option(const std::string&, const std::string&, std::string&,
                              const std::string&);
template void Command::Option(const std::string&, const std::string&, int&, const std::string&);
template void Command::Option(const std::string&, const std::string&, int64_t&, const std::string&);
template void Command::Option(const std::string&, const std::string&, double&, const std::string&);
template void Command::Option(const std::string&, const std::string&, std::optional<std::string>&,
                              const std::string&);
template void Command::Option(const std::string&, const std::string&, std::optional<int>&,
                              const std::string&);
template void Command::Option(const std::string&, const std::string&, std::optional<int64_t>&,
                              const std::string&);
template void Command::Option(const std::string&, const std::string&, std::optional<double>&,
                              const std::string&);
template void Command::Option(const std::string&, const std::string&, std::vector<std::string>&,
                              const std::string&);

void Command::Choice(const std::string& names, std::vector<std::string> choices, std::string& into,
                     const std::string& help) {
  command_->add_option(names, into, help)->type_name("")->check(CLI::IsMember(std::move(choices)));
}

void Command::Require(const std::string& name) { command_->get_option(name)->required(); }

void Command::Run(std::function<void()> action) { command_->callback(std::move(action)); }

void ParseFlags(std::span<const std::string> words, const std::function<void(Command&)>& add) {
  CLI::App program;
  program.set_help_flag();
  Command command(program, "flags", "");
  add(command);
  std::vector<std::string> backwards(words.rbegin(), words.rend());
  backwards.emplace_back("flags");
  try {
    program.parse(backwards);
  } catch (const CLI::ParseError& error) {
    Fail("{}", Printable(error.what()));
  }
}

void Print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    Fail("cannot write to standard output");
  }
}

void Warn(std::span<const std::string> warnings) {
  for (const std::string& warning : warnings)
    std::fputs(Format("warning: {}\n", warning).c_str(), stderr);
}

int Main(int argc, const char* const* argv, void (*add_commands)(CLI::App& program)) {
  std::signal(SIGXFSZ, SIG_IGN);  // A file size limit is then an error that we can clean up after.
  CLI::App program("Plans the memory of ONNX models.", "onnx-memopt");
  try {
    program.set_version_flag("--version", ONNX_MEMOPT_VERSION);
    program.require_subcommand(1);
    add_commands(program);
    program.parse(argc, argv);
    return 0;
  } catch (const CLI::Success& request) {
    return program.exit(request);
  } catch (const CLI::ParseError& error) {
    return Report(DescribeUsageError(program, error), kExitBadInput);
  } catch (const CheckFailed& error) {
    return Report(error.what(), kExitCheckFailed);
  } catch (const Error& error) {
    return Report(error.what(), kExitBadInput);
  } catch (const std::bad_alloc&) {
    return Report("out of memory", kExitBadInput);
  } catch (const std::exception& error) {
    return Report(Printable(error.what()), kExitBadInput);
  }
}

}  // namespace onnx_memopt::cli
