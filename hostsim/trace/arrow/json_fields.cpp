#include "hostsim/trace/arrow/json_fields.hpp"

#include <map>
#include <nlohmann/json.hpp>

#include "hostsim/trace/cells.hpp"
#include "hostsim/trace/columns.hpp"
#include "hostsim/trace/lines.hpp"

// Arrow's own inference fails if any field changes its type, even one that is not needed.
namespace hotrow {
namespace {

using nlohmann::json;

class FieldFinder final : public json::json_sax_t {
 public:
  void add_line(std::string line) {
    // Python writes these, and Arrow reads them.
    for (const std::string_view word : {"NaN", "-Infinity", "Infinity"}) {
      for (std::size_t at = 0; (at = line.find(word, at + 1)) != std::string::npos;) {
        const std::size_t before = line.find_last_not_of(' ', at - 1);
        if (before != std::string::npos && has_any(line.substr(before, 1), ":,[")) {
          line.replace(at, word.size(), std::string("0").append(word.size() - 1, ' '));
        }
      }
    }
    path_.clear();
    json::sax_parse(line, this);
  }

  JsonFields take() { return std::move(fields_); }

  bool null() override { return add({}); }
  bool boolean(bool value) override { return add(value ? "true" : "false"); }
  bool number_integer(number_integer_t value) override { return add(std::to_string(value)); }
  bool number_unsigned(number_unsigned_t value) override { return add(std::to_string(value)); }
  bool number_float(number_float_t /*value*/, const string_t& text) override { return add(text); }
  bool string(string_t& text) override { return add(text); }
  bool binary(binary_t& /*bytes*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return enter(""); }
  bool start_array(std::size_t /*size*/) override { return enter(std::nullopt); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool key(string_t& name) override {
    path_.back() = name;
    return true;
  }
  bool parse_error(std::size_t /*at*/, const std::string& /*token*/,
                   const json::exception& /*error*/) override {
    return false;
  }

 private:
  bool enter(JsonStep step) {
    constexpr std::size_t kMaxDepth = 32;
    path_.push_back(std::move(step));
    return path_.size() <= kMaxDepth && path_[0].has_value();
  }

  bool leave() {
    path_.pop_back();
    return true;
  }

  bool add(const std::optional<std::string>& value) {
    constexpr std::size_t kMaxNameBytes = 1024;
    if (path_.empty()) return false;
    std::string name;
    std::string steps;  // `{"a.b": 1}` and `{"a": {"b": 1}}` have one name.
    for (const JsonStep& step : path_) {
      if (step && name.size() + step->size() > kMaxNameBytes) return true;
      if (!step) continue;
      name.append(name.empty() ? "" : ".").append(*step);
      steps.append(*step).push_back('\0');
    }
    if (!index_.contains(steps)) {
      if (index_.size() == kMaxColumns) return true;
      index_.emplace(steps, index_.size());
      fields_.names.push_back(name);
      fields_.paths.emplace_back();
      fields_.samples.emplace_back();
    }
    const std::size_t index = index_[steps];
    std::vector<std::string>& samples = fields_.samples[index];
    // A null may stand for a list, so the first value decides.
    if (samples.empty()) fields_.paths[index] = path_;
    if (value && samples.size() < 3) samples.push_back(*value);
    return true;
  }

  std::vector<JsonStep> path_;
  std::map<std::string, std::size_t> index_;
  JsonFields fields_;
};

}  // namespace

JsonFields find_json_fields(std::string_view lines) {
  FieldFinder finder;
  while (!lines.empty()) finder.add_line(std::string(pop_line(lines)));
  return finder.take();
}

}  // namespace hotrow
