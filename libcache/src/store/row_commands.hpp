#pragma once

#include <span>

#include "hotrow/spec/geometry.hpp"
#include "store/client.hpp"

// Commands refer to their arguments, which must outlive them.
namespace hotrow::store {

inline void check_shapes(std::span<const std::int64_t> keys, ConstRows rows) {
  require(keys.size() <= kMaxCapacity, "a call takes at most ", kMaxCapacity, " keys");
  require(rows.count >= keys.size(), "there are ", rows.count, " rows for ", keys.size(), " keys");
  require(keys.empty() || (rows.row_bytes != 0 && rows.space != MemorySpace::device),
          "rows must be in host memory, and not empty");
}

inline void append_row(std::string& out, ConstRows rows, const Item& item) {
  append_argument(out, {reinterpret_cast<const char*>(rows[item.position]), rows.row_bytes});
}

inline void ignore_reply(Items /*items*/, const redisReply& /*reply*/) {}

inline KeyedCommand set_rows(const Layout& layout, std::span<const std::int64_t> keys,
                             ConstRows rows) {
  const auto write = [&layout, keys, rows](Items items, std::string& out) {
    append_command(out, {"MSET"}, 2 * items.size());
    for (const Item& item : items) {
      layout.append_name(out, keys[item.position]);
      append_row(out, rows, item);
    }
  };
  return {write, ignore_reply, rows.row_bytes};
}

/// Takes a command for each row, so it is slower.
inline KeyedCommand set_rows_keeping_ttl(const Layout& layout, std::span<const std::int64_t> keys,
                                         ConstRows rows) {
  const auto write = [&layout, keys, rows](Items one, std::string& out) {
    append_command(out, {"SET"}, 3);
    layout.append_name(out, keys[one.front().position]);
    append_row(out, rows, one.front());
    append_argument(out, "KEEPTTL");
  };
  return {.write = write, .read = ignore_reply, .bytes_per_key = rows.row_bytes, .most_keys = 1};
}

}  // namespace hotrow::store
