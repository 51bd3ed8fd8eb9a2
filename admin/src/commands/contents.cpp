#include <algorithm>
#include <charconv>

#include "commands/handlers.hpp"
#include "hotrow/admin/snapshot.hpp"
#include "hotrow/spec/error.hpp"
#include "hotrow/spec/text.hpp"
#include "live/keys.hpp"

namespace hotrow::admin {
namespace {

constexpr std::size_t kShownRowBytes = 4096;

/// By name or, if no table has that name, by its number from 0.
std::size_t table_named(const Table& table, std::string_view name) {
  std::vector<std::string_view> names;
  for (const BackingTable& backing : table.backing()) names.push_back(backing.name);
  if (names.empty()) names.emplace_back("default");
  const auto matches = std::ranges::count(names, name);
  require(matches < 2, "several tables are named '", name, "'; give one's number from 0");
  if (matches == 1) return std::ranges::find(names, name) - names.begin();
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (name == std::to_string(index)) return index;
  }
  return index_of_name("table", name, names);
}

TableKey parse_key(const Table& table, std::string_view word) {
  TableKey key;
  const std::size_t colon = word.rfind(':');
  if (colon != std::string_view::npos) {
    key.table = table_named(table, word.substr(0, colon));
    word.remove_prefix(colon + 1);
  } else if (table.backing().size() > 1) {
    refuse("there are several tables; write ", table.backing()[0].name, ':', word, " or the like");
  }
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), key.key);
  require(error == std::errc{} && end == word.data() + word.size(), "'", word,
          "' is not a key: a whole number of 64 bits with a sign");
  return key;
}

KeyBatch keys_of(const Call& call) {
  const Table& table = call.cache->table();
  std::vector<TableKey> keys;
  keys.reserve(call.arguments.size());
  for (const std::string& word : call.arguments) keys.push_back(parse_key(table, word));
  KeyBatch batch(table, keys);
  batch.require_known();
  return batch;
}

/// Runs an operation to its end, and returns what it counted.
template <class Operation>
Counters run(const Call& call, Operation operation) {
  const auto context = call.cache->tap().context();
  const Counters before = context->counters();
  operation(*context);
  context->wait();
  return context->counters() - before;
}

void note_keys(const Call& call, std::string_view verb) {
  const std::size_t others = call.arguments.size() - 1;
  call.cache->note(
      concat(verb, ' ', call.arguments[0], others == 0 ? "" : concat(" and ", others, " more")),
      true);
}

std::string hex_of(std::span<const std::byte> bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string hex;
  for (const std::byte byte : bytes) {
    hex += {kDigits[static_cast<int>(byte) / 16], kDigits[static_cast<int>(byte) % 16]};
  }
  return hex;
}

}  // namespace

Answer look_up_key(const Call& call) {
  const Table& table = call.cache->table();
  const TableKey key = parse_key(table, call.arguments[0]);
  const KeyBatch batch = keys_of(call);
  KeyBatch::Peeked found = std::move(batch.peek(*call.cache->tap().context())[0]);
  found.row.resize(std::min(found.row.size(), kShownRowBytes));
  return {Json{{"table", name_of_table(table, key.table)},
               {"key", key.key},
               {"resident", found.resident},
               {"row_hex", found.resident ? Json(hex_of(found.row)) : Json()}}};
}

Answer erase_keys(const Call& call) {
  const KeyBatch batch = keys_of(call);
  run(call, [&](Context& context) { context.erase(batch.keys()); });
  note_keys(call, "erase");
  return {Json{{"keys", call.arguments.size()}}};
}

Answer prefetch_keys(const Call& call) {
  const Table& table = call.cache->table();
  require(!table.backing().empty() || table.source() != nullptr, "prefetch needs a backing table");
  const KeyBatch batch = keys_of(call);
  const Counters counted =
      run(call, [&](Context& context) { context.insert_from_uvm(batch.keys()); });
  note_keys(call, "prefetch");
  return {Json{
      {"admitted", counted.admitted}, {"present", counted.present}, {"refused", counted.refused}}};
}

Answer clear_cache(const Call& call) {
  call.cache->tap().clear();
  call.cache->note("clear", true);
  return {Json::object()};
}

Answer reset_stats(const Call& call) {
  call.cache->reset_stats();
  call.cache->note("reset-stats", false);
  return {Json::object()};
}

Answer record(const Call& call) {
  Cache& cache = *call.cache;
  const std::vector<std::string>& words = call.arguments;
  if (words.empty()) {
    const std::shared_ptr<Recording> last = cache.tap().recording();
    return {last ? fields_of(last->status()) : Json{{"active", false}}};
  }
  require(words[0] == (words.size() == 2 ? "start" : "stop"),
          "usage: record [start FILE | stop] [--force]");
  const RecordingStatus status =
      words.size() == 2
          ? cache.start_recording(call.files.path_to_write(words[1], FileKind::recording),
                                  call.if_exists())
          : cache.stop_recording();
  if (!status.error.empty()) throw std::runtime_error(status.error);
  cache.note(concat("record ", words[0], ' ', status.path), false);
  return {fields_of(status)};
}

Answer save(const Call& call) {
  const std::string path = call.files.path_to_write(call.arguments[0], FileKind::snapshot);
  const Saved saved = save_snapshot(call.cache->table(), path, call.if_exists());
  call.cache->note("save " + path, false);
  return {Json{{"file", path}, {"keys", saved.keys}, {"file_bytes", saved.file_bytes}}};
}

Answer load(const Call& call) {
  const std::string path = call.files.path_to_read(call.arguments[0]);
  const Loaded loaded = load_snapshot(call.cache->table(), path);
  call.cache->note("load " + path, true);
  return {Json{{"file", path},
               {"keys", loaded.keys},
               {"loaded", loaded.loaded},
               {"unknown", loaded.unknown}}};
}

}  // namespace hotrow::admin
