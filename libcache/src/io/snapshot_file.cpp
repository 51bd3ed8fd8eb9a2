#include "hotrow/io/snapshot_file.hpp"

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "hotrow/spec/error.hpp"
#include "hotrow/spec/geometry.hpp"
#include "io/trace_blocks.hpp"

namespace hotrow::io {
namespace {

constexpr std::string_view kMagic = "\x89HOTSNP\n";
constexpr std::uint64_t kVersion = 1;
constexpr std::size_t kMaxNameBytes = std::size_t{1} << 16;
/// Keys and scores alternate in runs, so that a false count allocates no more than one of them.
constexpr std::size_t kRun = std::size_t{1} << 18;

struct Preamble {
  std::uint64_t version = kVersion;
  std::uint64_t blocks = 0;

  std::string encode() const {
    return std::string(kMagic).append(reinterpret_cast<const char*>(this), sizeof *this);
  }
};

void put_count(BlockWriter& blocks, std::uint64_t count) {
  blocks.put_bytes(std::as_bytes(std::span(&count, 1)));
}

std::size_t take_count(BlockReader& blocks, std::string_view what, std::size_t most) {
  std::uint64_t count = 0;
  blocks.take_bytes(std::as_writable_bytes(std::span(&count, 1)));
  require(count <= most, "it claims ", count, ' ', what);
  return count;
}

void put_table(BlockWriter& blocks, const SnapshotTable& table) {
  require(table.name.size() <= kMaxNameBytes, "a table's name is longer than 64 KiB");
  require(table.scores.size() == table.keys.size(), "a snapshot needs one score for each key");
  put_count(blocks, table.name.size());
  blocks.put_bytes(std::as_bytes(std::span(table.name)));
  put_count(blocks, table.keys.size());
  for (std::size_t first = 0; first < table.keys.size(); first += kRun) {
    const std::size_t count = std::min(kRun, table.keys.size() - first);
    blocks.put_words({reinterpret_cast<const std::uint64_t*>(&table.keys[first]), count});
    blocks.put_bytes(std::as_bytes(std::span(&table.scores[first], count)));
  }
}

void take_table(BlockReader& blocks, SnapshotTable& table, std::size_t most_keys) {
  table.name.resize(take_count(blocks, "bytes in a name", kMaxNameBytes));
  blocks.take_bytes(std::as_writable_bytes(std::span(table.name)));
  const std::size_t keys = take_count(blocks, "keys", most_keys);
  for (std::size_t first = 0; first < keys; first += kRun) {
    const std::size_t count = std::min(kRun, keys - first);
    table.keys.resize(first + count);
    table.scores.resize(first + count);
    blocks.take_words({reinterpret_cast<std::uint64_t*>(&table.keys[first]), count});
    blocks.take_bytes(std::as_writable_bytes(std::span(&table.scores[first], count)));
  }
}

Snapshot decode(const TraceReader::ByteSource& source) {
  require(source(kMagic.size()) == kMagic, "this is not a hotrow snapshot");
  Preamble preamble;
  const std::string_view bytes = source(sizeof preamble);
  require(bytes.size() == sizeof preamble, "cut short inside the header");
  std::memcpy(&preamble, bytes.data(), sizeof preamble);
  require(preamble.version == kVersion, "the snapshot has format version ", preamble.version,
          ", and this hotrow reads ", kVersion);

  BlockReader blocks(source, preamble.blocks);
  Snapshot snapshot(take_count(blocks, "tables", kMaxTables));
  std::size_t room = kMaxCapacity;
  for (SnapshotTable& table : snapshot) {
    take_table(blocks, table, room);
    room -= table.keys.size();
  }
  blocks.expect_end(false);
  return snapshot;
}

}  // namespace

std::uint64_t write_snapshot(const std::string& path, const Snapshot& snapshot,
                             IfExists if_exists) {
  require(snapshot.size() <= kMaxTables, "a snapshot may have ", kMaxTables, " tables at most");
  AtomicFile file(path, if_exists);
  file.write(Preamble{}.encode());
  BlockWriter blocks(file);
  put_count(blocks, snapshot.size());
  for (const SnapshotTable& table : snapshot) put_table(blocks, table);
  blocks.flush();
  file.overwrite(0, Preamble{.blocks = blocks.blocks()}.encode());
  file.commit();
  return file.size();
}

bool is_snapshot(const std::string& path) { return bytes_of_file(path)(kMagic.size()) == kMagic; }

Snapshot read_snapshot(const std::string& path) {
  // Opening a pipe would wait for a writer.
  std::error_code unreadable;
  require(!std::filesystem::is_other(path, unreadable), path, " is not a regular file");
  const TraceReader::ByteSource source = bytes_of_file(path);
  try {
    return decode(source);
  } catch (const std::invalid_argument& error) {
    refuse(path, ": ", error.what());
  }
}

}  // namespace hotrow::io
