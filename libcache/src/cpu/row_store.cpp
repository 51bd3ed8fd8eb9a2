#include "cpu/row_store.hpp"

#include <algorithm>
#include <cstring>

#include "cpu/bags.hpp"

namespace hotrow::cpu {

using steps::Entry;
using steps::KeyClass;
using steps::kNone;
using steps::RowFormat;

constexpr std::size_t kRowsAhead = 8;

RowStore::RowStore(const EngineSetup& setup, const HostPolicy& policy)
    : setup_(setup),
      policy_(policy),
      row_bytes_(setup.config.row_size_in_bytes),
      rows_(setup.geometry.capacity() * row_bytes_, MemorySpace::host, setup.allocator) {}

const std::byte* RowStore::source_row(std::size_t position) const {
  if (policy_.slots()[position] != kNone) return slot_row(policy_.slots()[position]);
  if (policy_.classes()[position] != KeyClass::counted || !setup_.backed()) return nullptr;
  return policy_.key_space().table_row(policy_.ids()[position]);
}

void RowStore::find(const Lookup& lookup) const {
  const bool fills_misses = setup_.backed() && lookup.kind != OperationKind::peek;
  for (std::size_t i = 0; i < lookup.keys.size(); ++i) {
    prefetch_row(source_row(std::min(i + kRowsAhead, lookup.keys.size() - 1)), row_bytes_);
    const KeyClass kind = policy_.classes()[i];
    const bool hit = policy_.slots()[i] != kNone;
    if (hit || (kind == KeyClass::counted && fills_misses)) {
      std::memcpy(lookup.output[i], source_row(i), row_bytes_);
    } else if (kind == KeyClass::padding || kind == KeyClass::out_of_range) {
      std::memset(lookup.output[i], 0, row_bytes_);
    }
    if (!lookup.hits.empty()) lookup.hits[i / 64] |= std::uint64_t{hit} << (i % 64);
  }
}

void RowStore::pool(const Lookup& lookup, bool offsets_are_sound) {
  pool_bags(steps::row_format(setup_.config.value_dtype, row_bytes_), lookup.pooling,
            offsets_are_sound, lookup.output, terms_, [&](std::uint32_t i) {
              return steps::Term{source_row(i), steps::weight_at(lookup.pooling, i),
                                 policy_.classes()[i] == KeyClass::padding};
            });
}

void RowStore::lookup(const Lookup& lookup, bool offsets_are_sound) {
  if (lookup.pools()) {
    pool(lookup, offsets_are_sound);
  } else {
    find(lookup);
  }
  if (lookup.kind == OperationKind::peek) return;
  policy_.directory().for_each_admission([&](const Entry& entry, const Admitted& admission) {
    std::memcpy(slot_row(admission.slot), policy_.key_space().table_row(entry.id), row_bytes_);
  });
}

void RowStore::insert(const Write& write) {
  const Directory& directory = policy_.directory();
  const InsertOptions& options = write.options;
  std::ranges::fill(options.evicted_ids, setup_.padding_id());
  directory.for_each_admission([&](const Entry& entry, const Admitted& admission) {
    if (!admission.evicts() || options.evicted_ids.empty()) return;
    options.evicted_ids[entry.position] = admission.evicted;
    if (options.evicted_rows.count == 0) return;
    std::memcpy(options.evicted_rows[entry.position], slot_row(admission.slot), row_bytes_);
  });
  directory.for_each_entry([&](const Entry& entry) {
    if (entry.slot == kNone) return;
    std::memcpy(slot_row(entry.slot),
                write.kind == OperationKind::insert ? write.rows[entry.position]
                                                    : policy_.key_space().table_row(entry.id),
                row_bytes_);
  });
}

template <class Change>
void RowStore::change_row(const Write& write, RowId id, Change change) {
  if (id == setup_.padding_id()) return;
  const std::uint32_t slot = policy_.directory().find(id);
  if (slot != kNone) change(slot_row(slot));
  if (setup_.writes_through() && !write.cache_only) change(policy_.key_space().table_row(id));
}

void RowStore::accumulate(const Write& write) {
  const RowFormat format = steps::row_format(setup_.config.value_dtype, row_bytes_);
  sorted_keys_.clear();
  for (std::uint32_t i = 0; i < write.keys.size(); ++i)
    sorted_keys_.emplace_back(policy_.ids()[i], i);
  std::ranges::sort(sorted_keys_);
  std::vector<steps::Quad> sums(format.quads());
  reserve(write.keys.size());
  for (auto key = sorted_keys_.begin(); key != sorted_keys_.end();) {
    const RowId id = key->first;
    for (terms_.clear(); key != sorted_keys_.end() && key->first == id; ++key) {
      terms_.push_back({write.rows[key->second], 1, false});
    }
    sum_bag({write.delta_dtype, format.elements}, terms_,
            [&](std::uint32_t quad, const steps::Sum& sum) { sums[quad] = sum.values; });
    change_row(write, id, [&](std::byte* row) {
      steps::add_sums_to_row(format, row, reinterpret_cast<const std::byte*>(sums.data()));
    });
  }
}

void RowStore::write(const Write& write) {
  if (is_insert(write.kind)) insert(write);
  if (write.kind == OperationKind::update_accumulate) accumulate(write);
  if (write.kind != OperationKind::update) return;
  for (std::size_t i = 0; i < write.keys.size(); ++i) {
    // The new rows may be the table's own.
    change_row(write, policy_.ids()[i],
               [&](std::byte* row) { std::memmove(row, write.rows[i], row_bytes_); });
  }
}

void RowStore::load(const CacheImage& image, ConstRows slot_rows) {
  for (std::uint32_t slot = 0; slot < image.ids.size(); ++slot) {
    if (image.resident[slot / kWays].tags.of[slot % kWays] == 0) continue;
    std::memcpy(slot_row(slot),
                setup_.backed() ? policy_.key_space().table_row(image.ids[slot]) : slot_rows[slot],
                row_bytes_);
  }
}

void RowStore::refresh() {
  policy_.directory().for_each_resident([&](std::uint32_t slot, RowId id) {
    std::memcpy(slot_row(slot), policy_.key_space().table_row(id), row_bytes_);
  });
}

}  // namespace hotrow::cpu
