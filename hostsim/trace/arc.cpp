#include <array>
#include <charconv>

#include "hostsim/trace/cells.hpp"
#include "hostsim/trace/lines.hpp"
#include "hostsim/trace/source.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow {
namespace {

constexpr std::uint64_t kMaxRun = std::uint64_t{1} << 20;

/// The traces of the ARC paper: a line is a first key, a count of consecutive keys, and two fields
/// that are not used.
class Arc final : public FileSource {
 public:
  explicit Arc(Input input) : FileSource(std::move(input)), lines_(input_) {}

  bool read(Batch& chunk) override {
    start_lookup(chunk);
    for (std::string_view line; chunk.ids.size() < kChunkKeys && !(line = lines_.next()).empty();) {
      append_run(trim(line), chunk.ids);
    }
    return !chunk.ids.empty();
  }

 private:
  void append_run(std::string_view line, std::vector<RowId>& ids) {
    std::array<std::uint64_t, 4> fields{};
    std::size_t count = 0;
    std::string_view rest = line;
    while (!rest.empty() && count < fields.size()) {
      const auto [end, error] =
          std::from_chars(rest.data(), rest.data() + rest.size(), fields[count]);
      if (error != std::errc{}) break;
      ++count;
      rest = trim(rest.substr(end - rest.data()));
    }
    if (fields_per_line_ == 0) fields_per_line_ = count;
    if (!rest.empty() || count < 2 || count != fields_per_line_) {
      refuse("line ", lines_.number(), ": ", excerpt(line),
             " is not a first key, a count and two more numbers");
    }
    require(fields[1] <= kMaxRun, "line ", lines_.number(), ": a count may be ", kMaxRun,
            " at most");
    for (std::uint64_t i = 0; i < fields[1]; ++i) ids.push_back(fields[0] + i);
  }

  LineByLine lines_;
  std::size_t fields_per_line_ = 0;
};

}  // namespace

std::unique_ptr<Source> read_arc(Input input) { return std::make_unique<Arc>(std::move(input)); }

}  // namespace hotrow
