#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "hotrow/tiers/row_source.hpp"

// Valkey or Redis (6 and later), one node or a cluster. docs/store.md gives the key layout.
namespace hotrow::store {

struct StoreOptions {
  /// Any node of a cluster.
  std::string host = "127.0.0.1";
  std::uint16_t port = 6379;
  unsigned database = 0;
  /// Empty for the server's default user.
  std::string user;
  std::string password;

  /// The server's certificate is always verified: against `ca_file`, or else the system's roots.
  bool tls = false;
  std::string ca_file;
  /// For servers that ask for a client certificate.
  std::string cert_file;
  std::string key_file;

  /// Letters, digits, `_`, `.` and `-`.
  std::string table = "default";
  /// The longest that a node may be silent while it owes an answer.
  std::chrono::milliseconds timeout{2000};
  /// Further attempts after a failed one. Redirects do not count.
  unsigned retries = 2;
  /// If set, no row is served from a cache longer than this after it was fetched, and the server
  /// need not have CLIENT TRACKING.
  std::optional<std::chrono::milliseconds> max_age;
};

/// Reads `redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE][?NAME=VALUE&...]`; `rediss://` is TLS.
/// Without a password it takes HOTROW_STORE_PASSWORD from the environment. No error quotes the URL.
StoreOptions parse_store_url(std::string_view url);

/// What a table's optional header says of its rows.
struct TableHeader {
  std::size_t row_bytes = 0;
  Dtype value_dtype = Dtype::unknown;
};

class Client;
class Freshness;

/// One table of a store. It keeps a connection to each node for each thread that is calling at
/// once, and one more for each `watch`. A child of fork() makes its own. Failures throw
/// SourceError, and so does reading or writing a table whose header is incomplete or names another
/// format.
class ValkeySource final : public RowSource {
 public:
  /// Connects.
  explicit ValkeySource(const StoreOptions& options);

  std::string description() const override;
  std::shared_ptr<RowSource> for_table(std::size_t row_bytes, Dtype dtype) override;
  void fetch(std::span<const std::int64_t> keys, Rows rows, HitMask found) override;
  /// This and `accumulate` keep a row's time to live.
  void write(std::span<const std::int64_t> keys, ConstRows rows) override;
  /// Refuses rows that are not float32.
  void accumulate(std::span<const std::int64_t> keys, ConstRows sums, Dtype dtype,
                  HitMask found) override;
  std::unique_ptr<Watch> watch(ChangeListener& listener) override;

  void remove(std::span<const std::int64_t> keys);
  /// Walks the whole store, and passes the table's keys to `use` until that returns false. A key
  /// may come twice, and one that is moving between nodes may be missed.
  void scan(const std::function<bool(std::span<const std::int64_t>)>& use);

  /// Throws while a load is unfinished.
  std::optional<TableHeader> header();
  /// Starts the header, and returns whether there was none. Only one of several callers gets true.
  bool claim();
  /// For rows that are already there. `TableLoad` writes rows and header together.
  void set_header(const TableHeader& header);

 private:
  friend class TableLoad;

  std::shared_ptr<Client> client_;
  std::shared_ptr<Freshness> freshness_;
};

/// Writes or replaces a whole table. Readers refuse the table from now until `finish` has returned,
/// also if this process dies. Loads that overlap throw SourceError, and leave it incomplete.
class TableLoad {
 public:
  TableLoad(const ValkeySource& source, const TableHeader& header);

  void write(std::span<const std::int64_t> keys, ConstRows rows);
  void remove(std::span<const std::int64_t> keys);
  void finish();

 private:
  void check_still_mine();

  ValkeySource source_;
  TableHeader header_;
  std::string id_;
};

}  // namespace hotrow::store
