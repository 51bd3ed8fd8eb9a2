#include "hostsim/trace/features.hpp"

#include <algorithm>
#include <bitset>
#include <filesystem>

#include "hostsim/trace/cells.hpp"
#include "hostsim/trace/lines.hpp"
#include "hostsim/trace/seekable_file.hpp"
#include "hostsim/trace/source.hpp"
#include "hotrow/spec/error.hpp"

// A line of libsvm is `label index:value ...`, and one of libffm `label field:index:value ...`.
namespace hotrow {
namespace {

/// Of the bytes that a real number is made of, all but digits. Values are not needed, so they are
/// not parsed.
constexpr bool is_number_sign(char byte) {
  return byte == '.' || byte == '-' || byte == '+' || byte == 'e' || byte == 'E';
}

/// A number, or several with commas between them.
bool is_label(std::string_view word) {
  while (!word.empty()) {
    const std::string_view number = word.substr(0, word.find(','));
    if (!number_of<double>(number.substr(number.starts_with('+') ? 1 : 0))) return false;
    word.remove_prefix(std::min(number.size() + 1, word.size()));
  }
  return true;
}

std::string_view first_word(std::string_view text) {
  return {text.begin(), std::ranges::find_if(text, is_blank)};
}

bool pop_number_and_colon(std::string_view& text, std::uint64_t& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  text.remove_prefix(end - text.data());
  if (error != std::errc{} || !text.starts_with(':')) return false;
  text.remove_prefix(1);
  return true;
}

bool pop_value(std::string_view& text) {
  std::size_t end = 0;
  while (end < text.size() && (is_digit(text[end]) || is_number_sign(text[end]))) ++end;
  const bool is_plain = end > 0 && (end == text.size() || is_blank(text[end]));
  const std::string_view value = is_plain ? text.substr(0, end) : first_word(text);
  text.remove_prefix(value.size());
  return is_plain || number_of<double>(value);
}

/// Calls `visit(field, index)` for each feature. Returns the first word that is out of place.
template <class Visit>
std::string_view parse_line(std::string_view line, bool has_fields, Visit visit) {
  // A line without labels starts with a blank. libffm's features cannot be taken for a label.
  const std::string_view label = first_word(line);
  if (is_label(label)) {
    line.remove_prefix(label.size());
  } else if (!has_fields) {
    return label;
  }
  line = trim(line);
  if (label.empty() && is_label(first_word(line)))
    line = trim(line.substr(first_word(line).size()));
  if (line.starts_with("qid:")) line = trim(line.substr(first_word(line).size()));
  while (!line.empty() && line[0] != '#') {
    const std::string_view start = line;
    std::uint64_t field = 0;
    std::uint64_t index = 0;
    if ((has_fields && !pop_number_and_colon(line, field)) || !pop_number_and_colon(line, index) ||
        !pop_value(line)) {
      return first_word(start);
    }
    visit(field, index);
    while (!line.empty() && is_blank(line[0])) line.remove_prefix(1);
  }
  return {};
}

constexpr std::size_t kMostFieldNumbers = std::size_t{1} << 16;
using FieldSet = std::bitset<kMostFieldNumbers>;

void find_fields(Input input, FieldSet& fields) {
  LineByLine lines(input);
  for (std::string_view line; !(line = lines.next()).empty();) {
    parse_line(line, true, [&](std::uint64_t field, std::uint64_t /*index*/) {
      if (field < kMostFieldNumbers) fields[field] = true;
    });
  }
}

/// The tables must be known before the first key, so the files are read twice.
std::vector<std::uint64_t> fields_of(const std::string& first,
                                     std::span<const std::string> later_paths) {
  FieldSet found;
  find_fields(Input(first), found);
  for (const std::string& path : later_paths) {
    try {
      if (std::filesystem::is_regular_file(path)) find_fields(Input(path), found);
    } catch (const std::invalid_argument& error) {
      refuse("its fields are also taken from ", path, ": ", error.what());
    }
  }
  require(found.count() <= kMaxTables, "there are ", found.count(), " fields, and at most ",
          kMaxTables, " can be tables of their own; --one-table joins them");
  std::vector<std::uint64_t> fields;
  for (std::size_t field = 0; field < found.size(); ++field) {
    if (found[field]) fields.push_back(field);
  }
  return fields;
}

/// A line is a bag, or a bag for each run of one field if fields are tables.
class Features final : public FileSource {
 public:
  Features(Input input, bool has_fields, const std::vector<std::uint64_t>& fields)
      : FileSource(std::move(input)), lines_(input_), has_fields_(has_fields) {
    if (fields.empty()) return;
    info_.tables.clear();
    table_of_field_.resize(fields.back() + 1, kNoTable);
    for (const std::uint64_t field : fields) {
      table_of_field_[field] = info_.tables.size();
      info_.tables.push_back({concat("field ", field)});
    }
  }

  bool read(Batch& chunk) override {
    start_lookup(chunk, OperationKind::find_and_pool);
    chunk.offsets.push_back(0);
    for (std::string_view line;
         chunk.ids.size() + chunk.offsets.size() < kChunkKeys && !(line = lines_.next()).empty();) {
      append_line(line, chunk);
    }
    return chunk.offsets.size() > 1;
  }

 private:
  static constexpr std::uint8_t kNoTable = 0xFF;

  void append_line(std::string_view line, Batch& chunk) {
    const std::size_t first_key = chunk.ids.size();
    const bool several_tables = info_.tables.size() > 1;
    const std::string_view odd_word =
        parse_line(line, has_fields_, [&](std::uint64_t field, std::uint64_t index) {
          const std::uint8_t table = table_of(field);
          if (several_tables) {
            const bool ends_bag = chunk.ids.size() > first_key && table != chunk.tables.back();
            if (ends_bag) chunk.offsets.push_back(std::ssize(chunk.ids));
            chunk.tables.push_back(table);
          }
          chunk.ids.push_back(index);
        });
    if (!odd_word.empty()) refuse_word(line, odd_word);
    chunk.offsets.push_back(std::ssize(chunk.ids));
  }

  std::uint8_t table_of(std::uint64_t field) const {
    if (table_of_field_.empty()) return 0;
    require(field < table_of_field_.size() && table_of_field_[field] != kNoTable, "line ",
            lines_.number(), ": field ", field, " cannot be a table, as it is above 65,535 or ",
            "first appears in a later pipe; --one-table joins all fields");
    return table_of_field_[field];
  }

  [[noreturn]] void refuse_word(std::string_view line, std::string_view word) const {
    const std::optional<TraceFormat> format = format_of_features(line);
    const bool is_first = word.data() == line.data();
    refuse("line ", lines_.number(), ": ", excerpt(word), " is not ",
           is_first ? "a label" : (has_fields_ ? "field:index:value" : "index:value"),
           format ? concat("; the line is in the form of --format ", name_of(*format)) : "");
  }

  LineByLine lines_;
  bool has_fields_;
  /// Empty if there is one table for all.
  std::vector<std::uint8_t> table_of_field_;
};

}  // namespace

std::optional<TraceFormat> format_of_features(std::string_view lines) {
  for (const bool has_fields : {false, true}) {
    std::size_t with_features = 0;
    std::size_t others = 0;
    for (std::string_view rest = lines; !rest.empty() && others < 64;) {
      const std::string_view line = pop_line(rest);
      bool found = false;
      const bool fits = parse_line(line, has_fields, [&](auto, auto) { found = true; }).empty();
      with_features += fits && found ? 1 : 0;
      others += fits || line.starts_with('#') ? 0 : 1;
    }
    if (with_features > others) return has_fields ? TraceFormat::libffm : TraceFormat::libsvm;
  }
  return std::nullopt;
}

std::unique_ptr<Source> read_features(Input input, TraceFormat format, ReadSetup& setup) {
  const bool has_fields = format == TraceFormat::libffm;
  if (has_fields && !setup.options.one_table && setup.fields.empty()) {
    std::optional<SeekableFile> copy;
    if (input.path() != setup.paths[0] || input.path() == "-" ||
        !std::filesystem::is_regular_file(input.path())) {
      input = Input(copy.emplace(input).path());
    }
    setup.fields = fields_of(input.path(), std::span(setup.paths).subspan(1));
    // Reading then names the first field that is too large, or the lack of any.
    if (setup.fields.empty()) setup.fields.push_back(0);
  }
  return std::make_unique<Features>(std::move(input), has_fields, setup.fields);
}

}  // namespace hotrow
