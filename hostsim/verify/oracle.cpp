#include "hostsim/verify/oracle.hpp"

#include <algorithm>
#include <cstring>
#include <map>

#include "hostsim/verify/floats.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow {

Oracle::Oracle(const Config& config, std::span<const BackingTable> backing)
    : config_(config), writes_through_(!backing.empty() && !config.disable_uvm_update) {
  RowId first_id = 0;
  for (const BackingTable& table : backing) {
    Source& source = sources_.emplace_back(table.rows, first_id, table.writable);
    first_id += table.rows.count;
    for (std::size_t row = 0; row < table.sparse_ids.size; ++row) {
      source.sparse_rows[table.sparse_ids[row]] = row;
    }
  }
}

std::vector<Oracle::Use> Oracle::uses(const Step& step) const {
  std::vector<Use> found;
  found.reserve(step.keys.size());
  for (std::size_t i = 0; i < step.keys.size(); ++i) {
    const std::int64_t key = step.key(i);
    if (key == config_.invalid_key) continue;
    auto row = static_cast<RowId>(key);
    if (sources_.empty()) {
      found.push_back({i, row, nullptr});
      continue;
    }
    const std::size_t table =
        std::ranges::upper_bound(step.table_ends, i) - step.table_ends.begin();
    require(table < sources_.size(), "table_ends must rise to the number of keys");
    const Source& source = sources_[table];
    if (!source.sparse_rows.empty()) {
      const auto sparse = source.sparse_rows.find(key);
      row = sparse == source.sparse_rows.end() ? source.rows.count : sparse->second;
    }
    if (row < source.rows.count)
      found.push_back({i, source.first_id + row, source.rows[row], source.writable});
  }
  return found;
}

std::vector<std::byte> Oracle::table_rows(const Step& step) const {
  const std::size_t row_bytes = config_.row_size_in_bytes;
  std::vector<std::byte> rows(step.keys.size() * row_bytes);
  for (const Use& use : uses(step)) {
    std::memcpy(&rows[use.position * row_bytes], use.table_row, row_bytes);
  }
  return rows;
}

void Oracle::record(const Step& step) {
  const bool backed = !sources_.empty();
  const auto value = [&](std::size_t index) {
    require((index + 1) * config_.row_size_in_bytes <= step.values.size(),
            "a step has too few rows");
    return row_at(&step.values[index * config_.row_size_in_bytes]);
  };
  if (step.kind == OperationKind::update_accumulate) {
    accumulate(step);
  } else if (step.kind == OperationKind::update) {
    for (const Use& use : uses(step)) {
      if (backed || written_.contains(use.id)) written_[use.id] = value(use.position);
    }
  } else if (step.kind == OperationKind::refresh) {
    if (!writes_through_) written_.clear();
    for (const Use& use : uses(step)) {
      if (!use.writable) continue;
      std::ranges::copy(value(use.position), const_cast<std::byte*>(use.table_row));
      written_.erase(use.id);
    }
  } else if (writes_through_) {
    return;  // The other operations only move rows between table and cache.
  } else if (is_insert(step.kind) && !backed) {
    for (const Use& use : uses(step)) written_[use.id] = value(use.position);
  } else if (is_insert(step.kind) || step.kind == OperationKind::erase) {
    for (const Use& use : uses(step)) written_.erase(use.id);
  } else if (step.kind == OperationKind::clear || step.kind == OperationKind::load_image) {
    written_.clear();
    for (std::size_t slot = 0; !backed && slot < step.image.ids.size(); ++slot) {
      if (step.image.resident[slot / kWays].tags.of[slot % kWays] == 0) continue;
      written_[step.image.ids[slot]] = value(slot);
    }
  }
}

void Oracle::accumulate(const Step& step) {
  constexpr std::size_t kRunLength = 64;
  require(is_plain_float(config_.value_dtype) && is_plain_float(step.value_dtype),
          "update_accumulate needs rows and deltas of a float type");
  const std::size_t elements = elements_in_row(config_.value_dtype, config_.row_size_in_bytes);
  const std::size_t delta_bytes = bytes_in_row(step.value_dtype, elements);
  std::map<std::pair<std::size_t, RowId>, std::vector<Use>> by_part_and_id;
  for (const Use& use : uses(step)) {
    by_part_and_id[{use.position / config_.max_modify_size, use.id}].push_back(use);
  }
  for (const auto& [part_and_id, repeats] : by_part_and_id) {
    std::vector<float> sum(elements, -0.0F);
    for (std::size_t element = 0; element < elements; ++element) {
      for (std::size_t first = 0; first < repeats.size(); first += kRunLength) {
        float run = -0.0F;
        for (std::size_t i = first; i < std::min(first + kRunLength, repeats.size()); ++i) {
          run += read_element(step.value_dtype, &step.values[repeats[i].position * delta_bytes],
                              element);
        }
        sum[element] += run;
      }
    }
    add(repeats.front(), sum);
  }
}

void Oracle::add(const Use& use, const std::vector<float>& sum) {
  if (!sources_.empty() && !writes_through_) {
    written_[use.id].clear();
    return;
  }
  if (writes_through_) written_.try_emplace(use.id, row_at(use.table_row));
  const auto written = written_.find(use.id);
  if (written == written_.end()) return;
  std::byte* row = written->second.data();
  for (std::size_t i = 0; i < sum.size(); ++i) {
    write_element(config_.value_dtype, row, i, read_element(config_.value_dtype, row, i) + sum[i]);
  }
}

std::optional<std::size_t> Oracle::first_wrong_row(const Step& step, ConstRows output,
                                                   const std::uint64_t* hits) const {
  constexpr std::size_t kPrefetchDistance = 12;
  const bool fills_misses = !sources_.empty() && step.kind == OperationKind::find;
  const std::vector<Use> all = uses(step);
  for (std::size_t index = 0; index < all.size(); ++index) {
    const Use& use = all[index];
    const std::size_t i = use.position;
    __builtin_prefetch(all[std::min(index + kPrefetchDistance, all.size() - 1)].table_row);
    const bool masked =
        hits != nullptr && i / 64 < step.mask.size() && mask_bit(step.mask.data(), i);
    if (masked || !(fills_misses || mask_bit(hits, i))) continue;
    const auto equals = [&](const std::byte* row) {
      return row != nullptr && std::memcmp(output[i], row, output.row_bytes) == 0;
    };
    const auto written = written_.find(use.id);
    const bool known = written != written_.end();
    if (known && (written->second.empty() || equals(written->second.data()))) continue;
    if ((known && writes_through_) || !equals(use.table_row)) return i;
  }
  return std::nullopt;
}

}  // namespace hotrow
