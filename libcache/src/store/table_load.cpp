#include <thread>

#include "hotrow/store/valkey_source.hpp"
#include "store/header.hpp"
#include "store/row_commands.hpp"

namespace hotrow::store {

TableLoad::TableLoad(const ValkeySource& source, const TableHeader& header)
    : source_(source), header_(header), id_(write_header(*source.client_, header, false)) {
  std::this_thread::sleep_for(kHeaderLease);
}

void TableLoad::write(std::span<const std::int64_t> keys, ConstRows rows) {
  check_shapes(keys, rows);
  require(keys.empty() || rows.row_bytes == header_.row_bytes, "the rows have ", rows.row_bytes,
          " bytes, but the header says ", header_.row_bytes);
  Client& client = *source_.client_;
  client.run(client.items_of(keys), set_rows(client.layout(), keys, rows));
  check_still_mine();
}

void TableLoad::remove(std::span<const std::int64_t> keys) {
  source_.remove(keys);
  check_still_mine();
}

void TableLoad::finish() {
  // Should another load have begun, the two ids differ, and the table stays incomplete.
  set_header_fields(*source_.client_, {"load_finished", id_});
  check_still_mine();
}

void TableLoad::check_still_mine() {
  Client& client = *source_.client_;
  StoredHeader stored;
  client.run(stored.query(client.layout()));
  if (stored.load_started == id_ && stored.version == kLayoutVersion) return;
  // This load may have overwritten the other's rows, so that must not count as whole either.
  write_header(client, header_, false);
  throw SourceError(concat("another program loaded or deleted ", client.layout().header_name(),
                           " during this load, which leaves it incomplete"));
}

}  // namespace hotrow::store
