#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <span>
#include <string>
#include <vector>

#include "commands/cache.hpp"
#include "commands/file_access.hpp"

namespace hotrow::admin {

using Json = nlohmann::ordered_json;

struct Call {
  Caches& caches;
  FileAccess files;
  /// Null for the commands that concern no one cache.
  Cache* cache = nullptr;
  std::vector<std::string> arguments;
  /// Whether the command's one option was given.
  bool flag = false;

  io::IfExists if_exists() const { return flag ? io::IfExists::replace : io::IfExists::refuse; }
};

struct Answer {
  /// Null while there is nothing to say yet.
  Json fields;
  std::function<Answer()> next;
  Clock::duration delay{};
};

// report.cpp
Answer list_caches(const Call& call);
Answer show_stats(const Call& call);
Answer watch_stats(const Call& call);
Answer show_log(const Call& call);
Answer show_top(const Call& call);
Answer show_occupancy(const Call& call);
Json fields_of(const RecordingStatus& status);

// tuning.cpp
Answer show_or_save_config(const Call& call);
Answer get_setting(const Call& call);
Answer set_settings(const Call& call);
Answer undo_settings(const Call& call);
Answer try_settings(const Call& call);
Answer show_curve(const Call& call);

// contents.cpp
Answer look_up_key(const Call& call);
Answer erase_keys(const Call& call);
Answer prefetch_keys(const Call& call);
Answer clear_cache(const Call& call);
Answer reset_stats(const Call& call);
Answer record(const Call& call);
Answer save(const Call& call);
Answer load(const Call& call);

/// The bytes of rows and metadata in a cache like `table`'s of that capacity.
std::size_t cache_bytes(const Table& table, std::size_t capacity);

}  // namespace hotrow::admin
