#include "onnx_memopt/api/spelling.h"

#include <fmt/ranges.h>

#include "onnx_memopt/api/flags/option_table.h"
#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/lists.h"
#include "onnx_memopt/base/text.h"

namespace onnx_memopt {
namespace {

using EntryKind = OptionEntry::Kind;

std::string PythonEntry(const OptionEntry& entry) {
  std::string value = FlagText(entry);
  if (entry.kind != EntryKind::kNumber)
    value = entry.kind == EntryKind::kShape ? "[" + value + "]" : Quoted(value);
  return Format("{}: {}", Quoted(entry.name), value);
}

std::string CppEntry(const OptionEntry& entry) {
  std::vector<std::string> values = entry.values;
  if (entry.kind == EntryKind::kRange) {
    if (values[1].empty()) values[1] = "{}";
    if (values[2] == "1") values.pop_back();
  }
  const std::string value = entry.kind == EntryKind::kNumber ? values[0]
                            : entry.kind == EntryKind::kText
                                ? Format("{:?}", values[0])
                                : Format("{{{}}}", fmt::to_string(fmt::join(values, ", ")));
  return Format("{{{:?}, {}}}", entry.name, value);
}

std::string Spelt(const OptionMention& option, Caller caller) {
  const OptionNames names = NamesOfFlag(option.flag);
  const bool is_python = caller == Caller::kPython;
  std::string_view name = is_python ? names.keyword : names.field;
  if (option.entries.empty()) return std::string(name);
  // C++ has a field for each kind of value that --dim takes.
  if (!is_python && option.flag == "--dim" && option.entries[0].kind != EntryKind::kNumber)
    name = option.entries[0].kind == EntryKind::kRange ? "ranges" : "relations";
  const auto entries = Collect(option.entries, is_python ? PythonEntry : CppEntry);
  return Format("{}{}{{{}}}", name, is_python ? "=" : " = ",
                fmt::to_string(fmt::join(entries, ", ")));
}

}  // namespace

Message Respell(Message message, Caller caller) {
  if (caller == Caller::kCommand) return message;
  std::string text;
  size_t copied = 0;
  for (OptionMention& option : message.options) {
    const std::string spelt = Spelt(option, caller);
    text.append(message.text, copied, option.offset - copied);
    copied = option.offset + option.length;
    option.offset = text.size();
    option.length = spelt.size();
    text += spelt;
  }
  message.text = text.append(message.text, copied);
  return message;
}

std::vector<std::string> Respell(std::span<const Message> warnings, Caller caller) {
  return Collect(warnings, [&](const Message& warning) { return Respell(warning, caller).text; });
}

}  // namespace onnx_memopt
