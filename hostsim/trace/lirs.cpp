#include "hostsim/trace/cells.hpp"
#include "hostsim/trace/lines.hpp"
#include "hostsim/trace/source.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow {
namespace {

/// The traces of the LIRS paper: a block's number a line, and lines of `*` that are no access.
class Lirs final : public FileSource {
 public:
  explicit Lirs(Input input) : FileSource(std::move(input)), lines_(input_) {}

  bool read(Batch& chunk) override {
    start_lookup(chunk);
    for (std::string_view line;
         chunk.ids.size() < kChunkKeys && !(line = trim(lines_.next())).empty();) {
      if (line == "*") continue;
      const std::optional<RowId> block = number_of<RowId>(line);
      if (!block) {
        refuse("line ", lines_.number(), ": ", excerpt(line), " is neither a number nor '*'");
      }
      chunk.ids.push_back(*block);
    }
    return !chunk.ids.empty();
  }

 private:
  LineByLine lines_;
};

}  // namespace

std::unique_ptr<Source> read_lirs(Input input) { return std::make_unique<Lirs>(std::move(input)); }

}  // namespace hotrow
