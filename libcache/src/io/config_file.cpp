#include "hotrow/io/config_file.hpp"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>

#include "hotrow/spec/error.hpp"
#include "hotrow/spec/printable.hpp"

namespace hotrow::io {
namespace {

using nlohmann::json;

// Aliases can make a small file stand for an endless tree.
constexpr int kMaxDepth = 16;
constexpr std::size_t kMaxValues = 10'000;

template <class Number>
bool parses_as(std::string_view text, Number& number) {
  if (text.starts_with('+')) text.remove_prefix(1);
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc{} && end == text.data() + text.size();
}

json scalar_to_json(const YAML::Node& node) {
  const std::string& text = node.Scalar();
  const bool quoted = node.Tag() == "!";
  if (quoted) return text;
  if (std::uint64_t number = 0; parses_as(text, number)) return number;
  if (std::int64_t number = 0; parses_as(text, number)) return number;
  if (double number = 0; parses_as(text, number) && std::isfinite(number)) return number;
  if (bool truth = false; YAML::convert<bool>::decode(node, truth)) return truth;
  return text;
}

json yaml_to_json(const YAML::Node& node, int depth, std::size_t& values) {
  require(depth <= kMaxDepth, "values are nested more than ", kMaxDepth, " deep");
  // A long text counts as many values, since each alias of it is a copy.
  values += 1 + node.Scalar().size() / 256;
  require(values <= kMaxValues, "there are more than ", kMaxValues, " values");
  if (node.IsScalar()) return scalar_to_json(node);
  json result = node.IsMap() ? json::object() : node.IsSequence() ? json::array() : json();
  for (const auto& child : node) {
    if (node.IsSequence()) {
      result.push_back(yaml_to_json(child, depth + 1, values));
      continue;
    }
    const std::string& key = child.first.Scalar();
    values += key.size() / 256;
    require(!result.contains(key), "line ", child.first.Mark().line + 1, ": '", printable(key),
            "' is given twice");
    result[key] = yaml_to_json(child.second, depth + 1, values);
  }
  return result;
}

/// `YAML::Load` ignores what follows the first document, and `LoadAll` never ends on a stray comma.
bool is_one_document(const std::string& text) {
  using Mark = const YAML::Mark&;
  using Text = const std::string&;
  using Style = YAML::EmitterStyle::value;
  struct : YAML::EventHandler {
    void OnDocumentStart(Mark) override {}
    void OnDocumentEnd() override {}
    void OnNull(Mark, YAML::anchor_t) override {}
    void OnAlias(Mark, YAML::anchor_t) override {}
    void OnScalar(Mark, Text, YAML::anchor_t, Text) override {}
    void OnSequenceStart(Mark, Text, YAML::anchor_t, Style) override {}
    void OnSequenceEnd() override {}
    void OnMapStart(Mark, Text, YAML::anchor_t, Style) override {}
    void OnMapEnd() override {}
  } ignore;
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  parser.HandleNextDocument(ignore);
  return !parser;
}

void emit(YAML::Emitter& out, const json& value) {
  if (!value.is_object()) {
    out << (value.is_string() ? value.get<std::string>() : value.dump());
    return;
  }
  out << YAML::BeginMap;
  for (const auto& [key, child] : value.items()) {
    out << YAML::Key << key << YAML::Value;
    emit(out, child);
  }
  out << YAML::EndMap;
}

}  // namespace

json parse_document(std::string_view text) {
  require(text.size() <= kMaxDocumentBytes, "a YAML or JSON file may hold 1 MiB at most");
  std::string lines(text);
  // yaml-cpp does not take a lone CR for a line's end.
  if (text.find('\n') == std::string_view::npos) std::ranges::replace(lines, '\r', '\n');
  try {
    const YAML::Node document = YAML::Load(lines);
    require(!document.IsNull(), "the file is empty");
    require(is_one_document(lines), "the file holds several documents");
    std::size_t values = 0;
    return yaml_to_json(document, 0, values);
  } catch (const YAML::Exception& error) {
    refuse("line ", error.mark.line + 1, ": ", printable(error.msg));
  }
}

Config load_config(const std::string& path, Config base) {
  try {
    std::ifstream file(path, std::ios::binary);
    std::string text(kMaxDocumentBytes + 1, '\0');
    file.read(text.data(), text.size());
    if (!file.is_open() || file.bad()) refuse(std::strerror(errno));
    text.resize(file.gcount());
    from_json(parse_document(text), base);
    return base;
  } catch (const std::invalid_argument& error) {
    refuse(path, ": ", error.what());
  }
}

void save_config(const std::string& path, const Config& config, IfExists if_exists) {
  const json fields = config;
  if (path.ends_with(".json")) return write_file(path, fields.dump(2) + '\n', if_exists);
  YAML::Emitter out;
  emit(out, fields);
  write_file(path, concat(out.c_str(), '\n'), if_exists);
}

}  // namespace hotrow::io
