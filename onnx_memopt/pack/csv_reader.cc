#include "onnx_memopt/pack/csv_reader.h"

#include <boost/locale/encoding_utf.hpp>
#include <utility>

#include "onnx_memopt/base/fail.h"

namespace onnx_memopt::pack {
namespace {

constexpr size_t kMaxCells = 20'000;

std::string ToUtf8(std::string bytes) {
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.erase(0, 3);
  const bool big_endian = bytes.starts_with("\xFE\xFF");
  if (!big_endian && !bytes.starts_with("\xFF\xFE")) return bytes;
  std::u16string units;
  for (size_t i = 2; i + 1 < bytes.size(); i += 2) {
    const auto first = static_cast<uint8_t>(bytes[i]);
    const auto second = static_cast<uint8_t>(bytes[i + 1]);
    units.push_back(big_endian ? first << 8 | second : second << 8 | first);
  }
  return boost::locale::conv::utf_to_utf<char>(units);
}

}  // namespace

CsvReader::CsvReader(std::string bytes) : text_(ToUtf8(std::move(bytes))) {
  if (text_.find('\0') != std::string::npos) Fail("it is not text; save it as CSV");
  const size_t first_separator = text_.find_first_of(",;\t");
  if (first_separator != std::string::npos) separator_ = text_[first_separator];
  // Excel's note of the separator.
  if (text_.starts_with("sep=") && first_separator == 4) at_ = 5;
}

bool CsvReader::NextRow(std::vector<std::string>& cells) {
  cells.clear();
  while (cells.empty() && at_ < text_.size()) {
    row_line_ = line_;
    do {
      if (cells.size() == kMaxCells) Fail("line {}: it has over {} cells", row_line_, kMaxCells);
      cells.push_back(ReadCell());
    } while (!SkipLineEnd() && at_++ < text_.size());
    while (!cells.empty() && cells.back().empty()) cells.pop_back();
  }
  return !cells.empty();
}

std::string CsvReader::ReadCell() {
  SkipSpaces();
  if (text_[at_] == '"') return ReadQuoted();
  const size_t start = at_;
  while (!AtEndOfCell()) ++at_;
  size_t end = at_;
  while (end > start && (text_[end - 1] == ' ' || text_[end - 1] == '\t')) --end;
  return text_.substr(start, end - start);
}

std::string CsvReader::ReadQuoted() {
  std::string cell;
  ++at_;
  while (true) {
    if (text_[at_] == '"') {
      ++at_;
      if (text_[at_] != '"') break;
    }
    if (at_ == text_.size()) Fail("line {}: a quote is never closed", row_line_);
    const size_t start = at_;
    if (!SkipLineEnd()) ++at_;
    cell.append(text_, start, at_ - start);
  }
  SkipSpaces();
  if (!AtEndOfCell()) Fail("line {}: there is text after a closing quote", line_);
  return cell;
}

void CsvReader::SkipSpaces() {
  while (text_[at_] == ' ' || (text_[at_] == '\t' && separator_ != '\t')) ++at_;
}

bool CsvReader::AtEndOfCell() const {
  const char next = text_[at_];
  return next == separator_ || next == '\n' || next == '\r' || next == '\0';
}

bool CsvReader::SkipLineEnd() {
  const size_t start = at_;
  if (text_[at_] == '\r') ++at_;
  if (text_[at_] == '\n') ++at_;
  if (at_ > start) ++line_;
  return at_ > start;
}

}  // namespace onnx_memopt::pack
