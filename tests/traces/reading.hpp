#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "hostsim/trace/row_mapper.hpp"
#include "hostsim/trace/trace.hpp"
#include "support/temporary_folder.hpp"

namespace hotrow::test {

inline std::string repeated(std::string_view text, std::size_t times) {
  std::string all;
  while (times-- > 0) all += text;
  return all;
}

/// A trace's rows as text: `0 1|0` is two batches, and `(0 1)()` two bags.
inline std::string rows_of_files(const std::vector<std::string>& paths,
                                 const TraceOptions& options = {}) {
  const auto trace = open_trace(paths, options);
  RowMapper mapper(trace->info());
  std::string text;
  for (Batch batch; trace->read(batch);) {
    mapper.map(batch);
    if (!text.empty()) text += '|';
    const auto append = [&](std::size_t first, std::size_t last) {
      for (std::size_t i = first; i < last; ++i) {
        text += (i == first ? "" : " ") + std::to_string(batch.ids[i]);
      }
    };
    if (batch.offsets.empty()) append(0, batch.ids.size());
    for (std::size_t bag = 1; bag < batch.offsets.size(); ++bag) {
      text += '(';
      append(batch.offsets[bag - 1], batch.offsets[bag]);
      text += ')';
    }
  }
  return text;
}

inline std::string rows_of_bytes(std::string_view bytes, const TraceOptions& options = {},
                                 const std::string& name = "trace") {
  const TemporaryFolder folder;
  return rows_of_files({folder.write(name, bytes)}, options);
}

}  // namespace hotrow::test
