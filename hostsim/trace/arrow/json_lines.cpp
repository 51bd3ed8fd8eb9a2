#include <arrow/array.h>
#include <arrow/buffer.h>
#include <arrow/json/parser.h>
#include <arrow/memory_pool.h>
#include <arrow/type.h>

#include <algorithm>
#include <map>

#include "hostsim/trace/arrow/json_fields.hpp"
#include "hostsim/trace/arrow/typed_table.hpp"
#include "hostsim/trace/cells.hpp"
#include "hostsim/trace/column_names.hpp"
#include "hostsim/trace/lines.hpp"

namespace hotrow {
namespace {

using TypePointer = std::shared_ptr<arrow::DataType>;

/// How far a field that is asked for by name is searched.
constexpr std::size_t kMostSampleBytes = std::size_t{1} << 24;

/// Returns `type`, which may be null, with a field at `path`, and appends the fields on the way.
TypePointer with_field(const TypePointer& type, std::span<const JsonStep> path,
                       std::vector<int>& children) {
  const auto expect = [&](arrow::Type::type id) {
    require(!type || type->id() == id, "a field holds different kinds of value in different lines");
  };
  if (path.empty()) {
    // For a decimal, the parser keeps the text of a number or a string, which is what an id is.
    expect(arrow::Type::DECIMAL128);
    return arrow::decimal128(38, 0);
  }
  if (!path[0]) {
    expect(arrow::Type::LIST);
    return arrow::list(
        with_field(type ? type->field(0)->type() : nullptr, path.subspan(1), children));
  }
  expect(arrow::Type::STRUCT);
  arrow::FieldVector fields = type ? type->fields() : arrow::FieldVector{};
  const auto child = std::ranges::find(fields, *path[0], &arrow::Field::name) - fields.begin();
  children.push_back(static_cast<int>(child));
  if (child == std::ssize(fields)) fields.emplace_back();
  const TypePointer so_far = fields[child] ? fields[child]->type() : nullptr;
  fields[child] = arrow::field(*path[0], with_field(so_far, path.subspan(1), children));
  return arrow::struct_(fields);
}

bool has_values_for(const JsonFields& fields, const std::string& word) {
  if (word.empty() || is_position(word)) return true;
  const std::vector<std::size_t> columns = columns_named(fields.names, word);
  return !columns.empty() && !fields.samples[columns[0]].empty();
}

class JsonLines final : public TypedTable {
 public:
  JsonLines(Input input, ReadSetup& setup)
      : TypedTable(setup), input_(std::move(input)), lines_(input_) {
    find_objects(lines_.peek());
    find_fields();
    require(!fields_.names.empty(), "its first lines hold no field with a value");
    choose_columns(fields_.names, setup.options,
                   [&](std::size_t column) { return fields_.samples[column]; });
    TypePointer row;
    const auto add = [&](std::size_t column) {
      children_[column].clear();
      row = with_field(row, fields_.paths[column], children_[column]);
    };
    for (const ColumnKeys& keys : keys_) add(keys.column);
    if (order_column_) add(*order_column_);
    options_.explicit_schema = arrow::schema(row->fields());
    options_.unexpected_field_behavior = arrow::json::UnexpectedFieldBehavior::Ignore;
  }

  double progress() const override { return input_.progress(); }

  bool read(Batch& chunk) override {
    first_line_ = lines_.next_line();
    const std::string_view block = lines_.take();
    if (block.empty()) return false;
    find_objects(block);
    const std::shared_ptr<arrow::Array> rows = parse(block);
    const auto load = [&](std::size_t column) {
      Leaf leaf(rows, children_[column], "field " + excerpt(fields_.names[column]));
      std::ranges::replace(leaf.texts, std::string_view("NaN"), std::string_view());
      return leaf;
    };
    read_rows(lines_of_rows_.size(), load, chunk);
    return true;
  }

 private:
  void find_fields() {
    const auto is_found = [&](const std::string& word) { return has_values_for(fields_, word); };
    const auto all_found = [&] {
      return std::ranges::all_of(setup_.options.key_columns, is_found) &&
             is_found(setup_.options.order_by);
    };
    fields_ = find_json_fields(lines_.peek());
    if (!all_found()) fields_ = find_json_fields(input_.peek(kMostSampleBytes));
  }

  /// Arrow would take any run of values, and tell of no line.
  void find_objects(std::string_view block) {
    lines_of_rows_.clear();
    for (std::uint64_t number = first_line_; !block.empty(); ++number) {
      const std::string_view line = trim(pop_line(block));
      if (line.empty()) continue;
      if (line.front() != '{' || line.back() != '}') {
        refuse("line ", number, ": ", excerpt(line), " is not one whole JSON object",
               line.ends_with('{') ? "; `jq -c .` puts each object on one line" : "");
      }
      lines_of_rows_.push_back(number);
    }
  }

  std::shared_ptr<arrow::Array> parse(std::string_view block) const {
    std::unique_ptr<arrow::json::BlockParser> parser;
    // The default pool gives pages back between blocks, and faults them in again.
    check(arrow::json::BlockParser::Make(arrow::system_memory_pool(), options_, &parser));
    const arrow::Status status = parser->Parse(std::make_shared<arrow::Buffer>(block));
    const std::size_t rows = parser->num_rows();
    if (!status.ok()) {
      // Arrow's message counts the rows of the block.
      const std::string& cause = status.message();
      refuse(place_of(std::min(rows, lines_of_rows_.size() - 1)), ": ",
             cause.substr(0, cause.rfind(" in row ")));
    }
    require(rows == lines_of_rows_.size(), "from line ", first_line_, " to ", lines_.next_line(),
            ", not every line is one JSON object");
    std::shared_ptr<arrow::Array> parsed;
    check(parser->Finish(&parsed));
    return parsed;
  }

  std::string place_of(std::size_t row) const override {
    return concat("line ", lines_of_rows_[row]);
  }

  Input input_;
  Lines lines_;
  JsonFields fields_;
  /// For each column in use, the field to take of each struct.
  std::map<std::size_t, std::vector<int>> children_;
  arrow::json::ParseOptions options_;
  std::uint64_t first_line_ = 1;
  std::vector<std::uint64_t> lines_of_rows_;
};

}  // namespace

std::unique_ptr<Source> read_json_lines(Input input, ReadSetup& setup) {
  return std::make_unique<JsonLines>(std::move(input), setup);
}

}  // namespace hotrow
