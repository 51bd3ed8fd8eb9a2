#pragma once

#include <functional>
#include <memory>
#include <string>

#include "cache/rig.hpp"
#include "hotrow/store/valkey_source.hpp"
#include "store/server.hpp"

#define CHECK_FAILS(expression, text) \
  CHECK_THROWS_WITH_AS(expression, doctest::Contains(text), SourceError)

namespace hotrow::test {

inline const Config kConfig{
    .capacity = 256, .row_size_in_bytes = 16, .value_dtype = Dtype::float32};

inline std::shared_ptr<store::ValkeySource> connect(const std::string& url) {
  return std::make_shared<store::ValkeySource>(store::parse_store_url(url));
}

inline Table table_on(const std::string& url, const Config& config = kConfig) {
  return Table(config, {.engine = EngineKind::cpu, .source = connect(url)});
}

inline std::string failure_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const SourceError& error) {
    return error.what();
  }
  return {};
}

/// Writes rows of `kConfig` from key 0 on, without a header.
inline void put_rows(const std::string& url, const Values& rows) {
  const Values elements = expanded(rows, 4);
  connect(url)->write(key_range(0, rows.size()), rows_of(host_span(elements), 4));
}

/// Whether lookups come to leave the key's row in the cache.
inline bool gets_cached(Session& session, std::int64_t key) {
  return eventually([&] { return session.find({key}).hits[0] && session.peek({key}).hits[0]; });
}

}  // namespace hotrow::test
