#include "onnx_memopt/zoo/json.h"

#include <nlohmann/json.hpp>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/file.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/zoo/table.h"

namespace onnx_memopt::zoo {
namespace {

using Json = nlohmann::ordered_json;

constexpr int64_t kMaxSettingsBytes = 16 << 20;
constexpr int kMaxDepth = 16;
constexpr std::pair<const char*, std::optional<int64_t> Row::*> kFigures[] = {
    {"nodes", &Row::nodes},
    {"arena_bytes", &Row::arena_bytes},
    {"lower_bound", &Row::lower_bound},
    {"no_reuse_bytes", &Row::no_reuse_bytes},
    {"unplanned", &Row::unplanned},
    {"baseline_bytes", &Row::baseline_bytes}};

Json Parse(std::string_view text) {
  return Json::parse(text, [](int depth, Json::parse_event_t, Json&) {
    if (depth > kMaxDepth) Fail("it nests deeper than {} levels", kMaxDepth);
    return true;
  });
}

std::string Dump(const Json& json) {
  return json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

Json ToJson(const Row& row) {
  Json json = {{"model", row.model}, {"status", StatusOf(row)}};
  for (const auto& [key, member] : kFigures)
    json[key] = row.*member ? Json(*(row.*member)) : Json();
  json["error"] = row.error.empty() ? Json() : Json(row.error);
  json["warnings"] = row.warnings;
  return json;
}

Row FiguresFrom(const Json& json) {
  Row row{.model = json.at("model")};
  if (!json.contains("arena_bytes")) Fail("{} has no arena_bytes", Quoted(row.model));
  for (const auto& [key, member] : kFigures) {
    const Json figure = json.value(key, Json());
    if (figure.is_null()) continue;
    if (!figure.is_number_integer()) Fail("{} of {} is not a whole number", key, Quoted(row.model));
    row.*member = figure.get<int64_t>();
  }
  return row;
}

std::vector<std::string> FlagsFrom(const std::string& pattern, const Json& json) {
  if (!json.is_structured()) {
    Fail(R"({} must have dimensions, as in {{"batch": 1}}, or flags, as in ["--keep-inputs"])",
         Quoted(pattern));
  }
  std::vector<std::string> flags;
  for (const auto& [name, value] : json.items()) {
    const std::string word = value.is_string() ? value.get<std::string>() : value.dump();
    flags.push_back(json.is_array() ? word : Format("--dim={}={}", name, word));
  }
  return flags;
}

}  // namespace

std::string TableJson(std::span<const Row> rows) {
  Json models = Json::array();
  for (const Row& row : rows) models.push_back(ToJson(row));
  return Dump({{"models", std::move(models)}});
}

std::vector<Row> RowsFromJson(std::string_view text) {
  try {
    const Json table = Parse(text);
    std::vector<Row> rows;
    for (const Json& row : table.at("models")) rows.push_back(FiguresFrom(row));
    return rows;
  } catch (const Json::exception& error) {
    Fail("{}", Printable(error.what()));
  }
}

std::string EncodeRow(const Row& row) {
  Json json = ToJson(row);
  json["used_flags"] = row.used_flags;
  return Dump(json);
}

Row DecodeRow(std::string_view text) {
  const Json json = Parse(text);
  Row row = FiguresFrom(json);
  row.checked = json.at("status") == "checked";
  if (json.at("error").is_string()) row.error = json.at("error");
  json.at("warnings").get_to(row.warnings);
  json.at("used_flags").get_to(row.used_flags);
  return row;
}

std::vector<Setting> ReadSettings(const std::filesystem::path& path) {
  const std::string text = ReadFile(path, kMaxSettingsBytes);
  try {
    const Json json = Parse(text);
    if (!json.is_object()) Fail(R"(write it as in {{"bert*.onnx": {{"sequence": 128}}}})");
    std::vector<Setting> settings;
    for (const auto& [pattern, value] : json.items()) {
      settings.push_back({pattern, FlagsFrom(pattern, value)});
    }
    return settings;
  } catch (const Json::exception& error) {
    Fail("{}: {}", Printable(path.string()), Printable(error.what()));
  } catch (const Error& error) {
    Fail("{}: {}", Printable(path.string()), error.what());
  }
}

}  // namespace onnx_memopt::zoo
