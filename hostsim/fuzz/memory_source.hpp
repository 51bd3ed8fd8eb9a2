#pragma once

#include <cstddef>
#include <cstring>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "hotrow/memory/fork.hpp"
#include "hotrow/tiers/row_source.hpp"

namespace hotrow {

/// A store in this process's memory, for one table. Whoever writes to it past the table tells
/// `listener`.
class MemorySource : public RowSource {
 public:
  void fetch(std::span<const std::int64_t> keys, Rows rows, HitMask found) override {
    const std::scoped_lock lock(mutex_);
    for (std::size_t i = 0; i < keys.size(); ++i) {
      const auto row = rows_.find(keys[i]);
      if (mask_bit(found.data, i) || row == rows_.end()) continue;
      std::memcpy(rows[i], row->second.data(), rows.row_bytes);
      set_mask_bit(found, i);
    }
  }

  void write(std::span<const std::int64_t> keys, ConstRows rows) override {
    const std::scoped_lock lock(mutex_);
    for (std::size_t i = 0; i < keys.size(); ++i) {
      rows_[keys[i]].assign(rows[i], rows[i] + rows.row_bytes);
    }
  }

  void accumulate(std::span<const std::int64_t> keys, ConstRows sums, Dtype dtype,
                  HitMask found) override {
    if (dtype != Dtype::float32) return RowSource::accumulate(keys, sums, dtype, found);
    const std::scoped_lock lock(mutex_);
    for (std::size_t i = 0; i < keys.size(); ++i) {
      const auto row = rows_.find(keys[i]);
      if (row == rows_.end()) continue;
      for (std::size_t j = 0; j < sums.row_bytes / sizeof(float); ++j) {
        reinterpret_cast<float*>(row->second.data())[j] +=
            reinterpret_cast<const float*>(sums[i])[j];
      }
      set_mask_bit(found, i);
    }
  }

  std::unique_ptr<Watch> watch(ChangeListener& new_listener) override {
    listener = &new_listener;
    return nullptr;
  }

  void remove(std::span<const std::int64_t> keys) {
    const std::scoped_lock lock(mutex_);
    for (const std::int64_t key : keys) rows_.erase(key);
  }

  ChangeListener* listener = nullptr;

 private:
  ForkSafeMutex<> mutex_;
  std::unordered_map<std::int64_t, std::vector<std::byte>> rows_;
};

}  // namespace hotrow
