#include "hotrow/store/valkey_source.hpp"

#include <cstring>

#include "store/freshness.hpp"
#include "store/row_commands.hpp"
#include "store/watcher.hpp"

namespace hotrow::store {
namespace {

/// Adds ARGV[i] to the row KEYS[i], and answers with each row's length, or -1 if it is absent.
/// Lua adds in doubles, which rounds to the same float32 as a float32 addition.
constexpr std::string_view kAddScript = R"(local lengths = {}
for k, name in ipairs(KEYS) do
  local row, sums, parts = redis.call('GET', name), ARGV[k], {}
  lengths[k] = row and #row or -1
  if lengths[k] == #sums then
    for at = 1, #row, 4 do
      local x = struct.unpack('<f', row, at) + struct.unpack('<f', sums, at)
      parts[#parts + 1] = x == x and struct.pack('<f', x) or '\255\255\255\127'
    end
    redis.call('SET', name, table.concat(parts), 'KEEPTTL')
  end
end
return lengths)";

void append_names(std::string& out, const Layout& layout, std::span<const std::int64_t> keys,
                  Items items) {
  for (const Item& item : items) layout.append_name(out, keys[item.position]);
}

void check_length(const Layout& layout, std::int64_t key, std::size_t bytes,
                  std::size_t row_bytes) {
  if (bytes == row_bytes) return;
  throw SourceError(concat("the store's value of ", layout.name_of(key), " has ", bytes,
                           " bytes, but a row has ", row_bytes));
}

void check_shapes(std::span<const std::int64_t> keys, ConstRows rows, HitMask found) {
  store::check_shapes(keys, rows);
  require(found.size >= mask_words(keys.size()), "found has too few words for the keys");
}

}  // namespace

ValkeySource::ValkeySource(const StoreOptions& options)
    : client_(std::make_shared<Client>(options)),
      freshness_(std::make_shared<Freshness>(client_)) {}

std::string ValkeySource::description() const {
  const StoreOptions& options = client_->options();
  return concat(options.tls ? "rediss://" : "redis://", Address{options.host, options.port}.text(),
                '/', options.database, "?table=", options.table);
}

std::shared_ptr<RowSource> ValkeySource::for_table(std::size_t row_bytes, Dtype dtype) {
  auto source = std::make_shared<ValkeySource>(*this);
  source->freshness_ = std::make_shared<Freshness>(client_, TableHeader{row_bytes, dtype});
  return source;
}

void ValkeySource::fetch(std::span<const std::int64_t> keys, Rows rows, HitMask found) {
  check_shapes(keys, rows, found);
  const Layout& layout = client_->layout();
  const auto write = [&](Items items, std::string& out) {
    append_command(out, {"MGET"}, items.size());
    append_names(out, layout, keys, items);
  };
  // Reported last, since the header may know the cause.
  std::optional<std::pair<std::int64_t, std::size_t>> misfit;
  const auto read = [&](Items items, const redisReply& values) {
    for (std::size_t i = 0; i < items.size(); ++i) {
      const redisReply& value = element(values, i);
      if (value.type == REDIS_REPLY_NIL) continue;
      const std::size_t position = items[i].position;
      if (value.len != rows.row_bytes) {
        misfit = {keys[position], value.len};
        continue;
      }
      std::memcpy(rows[position], value.str, value.len);
      set_mask_bit(found, position);
    }
  };
  freshness_->read(keys, {write, read, rows.row_bytes}, found);
  if (misfit) check_length(layout, misfit->first, misfit->second, rows.row_bytes);
}

void ValkeySource::write(std::span<const std::int64_t> keys, ConstRows rows) {
  check_shapes(keys, rows);
  if (keys.empty()) return;
  freshness_->check_write(rows.row_bytes);
  std::vector<Item> items = client_->items_of(keys);
  std::vector<Item> expiring = freshness_->take_those_with_ttl(keys, items);
  client_->run(std::move(items), set_rows(client_->layout(), keys, rows));
  client_->run(std::move(expiring), set_rows_keeping_ttl(client_->layout(), keys, rows));
}

void ValkeySource::accumulate(std::span<const std::int64_t> keys, ConstRows sums, Dtype dtype,
                              HitMask found) {
  require(dtype == Dtype::float32, "the store adds only to float32 rows, so update_accumulate on ",
          name_of(dtype), " rows is refused");
  check_shapes(keys, sums, found);
  if (keys.empty()) return;
  freshness_->check_write(sums.row_bytes);
  const Layout& layout = client_->layout();
  const auto write = [&](Items items, std::string& out) {
    append_command(out, {"EVAL", kAddScript, std::to_string(items.size())}, 2 * items.size());
    append_names(out, layout, keys, items);
    for (const Item& item : items) append_row(out, sums, item);
  };
  const auto read = [&](Items items, const redisReply& lengths) {
    for (std::size_t i = 0; i < items.size(); ++i) {
      const long long length = element(lengths, i).integer;
      if (length < 0) continue;
      check_length(layout, keys[items[i].position], length, sums.row_bytes);
      set_mask_bit(found, items[i].position);
    }
  };
  // A script is slow and holds up the server, so commands and windows are made smaller.
  constexpr std::size_t kCostOfScript = 16;
  client_->run(client_->items_of(keys), {write, read, sums.row_bytes * kCostOfScript, false});
}

std::unique_ptr<RowSource::Watch> ValkeySource::watch(ChangeListener& listener) {
  return std::make_unique<Watcher>(client_, freshness_, listener);
}

void ValkeySource::remove(std::span<const std::int64_t> keys) {
  const auto write = [&](Items items, std::string& out) {
    append_command(out, {"DEL"}, items.size());
    append_names(out, client_->layout(), keys, items);
  };
  client_->run(client_->items_of(keys), {write, ignore_reply, client_->layout().prefix().size()});
}

void ValkeySource::scan(const std::function<bool(std::span<const std::int64_t>)>& use) {
  const std::unique_ptr<Session> session = client_->new_session();
  const std::string pattern = client_->layout().prefix() + '*';
  std::vector<std::int64_t> keys;
  for (const Address& node : client_->topology().nodes_in_use()) {
    std::string cursor = "0";
    do {
      const Reply page = session->call(node, {"SCAN", cursor, "MATCH", pattern, "COUNT", "4096"});
      cursor = text_of(element(*page, 0));
      const redisReply& names = element(*page, 1);
      keys.clear();
      for (std::size_t i = 0; i < names.elements; ++i) {
        const auto key = client_->layout().key_of(text_of(element(names, i)));
        if (key) keys.push_back(*key);
      }
      if (!keys.empty() && !use(keys)) return;
    } while (cursor != "0");
  }
}

std::optional<TableHeader> ValkeySource::header() {
  StoredHeader stored;
  client_->run(stored.query(client_->layout()));
  return stored.parse(client_->layout());
}

bool ValkeySource::claim() {
  const Layout& layout = client_->layout();
  bool is_new = false;
  client_->run({layout.header_slot(),
                command_of({"HSETNX", layout.header_name(), "version", kLayoutVersion}),
                [&](const redisReply& reply) { is_new = reply.integer == 1; }});
  return is_new;
}

void ValkeySource::set_header(const TableHeader& header) { write_header(*client_, header, true); }

}  // namespace hotrow::store
