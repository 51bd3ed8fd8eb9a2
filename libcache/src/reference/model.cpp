#include "reference/model.hpp"

#include <algorithm>
#include <cstring>
#include <memory_resource>
#include <unordered_set>

#include "hotrow/spec/error.hpp"
#include "reference/arithmetic.hpp"

namespace hotrow::reference {
namespace {

constexpr std::size_t kPrefetchDistance = 12;

Fault broken_offsets(const Indices& offsets, std::size_t keys) {
  for (std::size_t i = 0; i < offsets.size; ++i) {
    const bool bad_start = i == 0 ? offsets[i] != 0 : offsets[i] < offsets[i - 1];
    const bool bad_end = i + 1 == offsets.size && offsets[i] != static_cast<std::int64_t>(keys);
    if (bad_start || bad_end) return {Fault::Kind::broken_offsets, i, offsets[i]};
  }
  return {};
}

}  // namespace

Model::Model(const EngineSetup& setup)
    : setup_(setup),
      row_bytes_(setup.config.row_size_in_bytes),
      policy_(setup.geometry, setup.config.heuristic),
      rows_(setup.geometry.capacity() * row_bytes_),
      table_counters_(setup.backing.size()) {
  RowId first = 0;
  for (const BackingTable& table : setup.backing) {
    first_ids_.push_back(first);
    first += table.rows.count;
    auto& rows = sparse_rows_.emplace_back();
    for (std::size_t row = 0; row < table.sparse_ids.size; ++row) {
      require(rows.emplace(table.sparse_ids[row], row).second, "sparse_ids of table '", table.name,
              "' repeats the id ", table.sparse_ids[row]);
    }
  }
}

std::optional<RowId> Model::id_of(std::size_t table, std::int64_t key) const {
  if (!setup_.backed()) return static_cast<RowId>(key);
  if (sparse_rows_[table].empty()) {
    if (key < 0 || static_cast<RowId>(key) >= setup_.backing[table].rows.count) return std::nullopt;
    return first_ids_[table] + key;
  }
  const auto found = sparse_rows_[table].find(key);
  if (found == sparse_rows_[table].end()) return std::nullopt;
  return first_ids_[table] + found->second;
}

std::vector<Model::Key> Model::classify(const Keys& keys, HitMask mask, Outcome& outcome) const {
  std::vector<Key> classified(keys.size());
  outcome.ids.assign(keys.size(), setup_.padding_id());
  std::size_t table = 0;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    while (table < keys.table_ends.size() && i >= keys.table_ends[table]) ++table;
    const std::int64_t key = keys.indices[i];
    if (!mask.empty() && mask_bit(mask.data, i)) {
      classified[i].kind = KeyClass::masked;
    } else if (key == setup_.config.invalid_key) {
      classified[i].kind = KeyClass::padding;
    } else if (const auto id = id_of(table, key)) {
      classified[i] = {KeyClass::counted, *id, policy_.slot_of(*id)};
      outcome.ids[i] = *id;
    } else {
      classified[i].kind = KeyClass::out_of_range;
      if (++outcome.counters.out_of_range == 1 && setup_.config.out_of_range == OutOfRange::error) {
        outcome.fault = {Fault::Kind::key_out_of_range, i, key};
        outcome.fault.table = static_cast<std::uint32_t>(table);
      }
    }
  }
  return classified;
}

std::size_t Model::table_of(RowId id) const {
  return std::ranges::upper_bound(first_ids_, id) - first_ids_.begin() - 1;
}

std::byte* Model::table_row(RowId id) const {
  const std::size_t table = table_of(id);
  return const_cast<std::byte*>(setup_.backing[table].rows[id - first_ids_[table]]);
}

const std::byte* Model::current_row(const Key& key) {
  if (key.kind != KeyClass::counted) return nullptr;
  return key.slot ? slot_row(*key.slot) : table_row(key.id);
}

Outcome Model::lookup(const Lookup& lookup) {
  Outcome outcome;
  const std::vector<Key> keys = classify(lookup.keys, lookup.hits, outcome);
  if (lookup.pools()) {
    pool(lookup, keys, outcome.fault);
  } else {
    answer(lookup, keys);
  }
  if (lookup.kind == OperationKind::peek) return {};
  count_and_learn(keys, outcome.counters);
  outcome.hits = std::ranges::count_if(keys, [](const Key& key) { return key.slot.has_value(); });
  return outcome;
}

void Model::answer(const Lookup& lookup, const std::vector<Key>& keys) {
  const bool fills_misses = setup_.backed() && lookup.kind != OperationKind::peek;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    const Key& key = keys[i];
    if (fills_misses && i + kPrefetchDistance < keys.size())
      __builtin_prefetch(current_row(keys[i + kPrefetchDistance]));
    if (key.kind == KeyClass::masked) continue;
    if (key.kind != KeyClass::counted) {
      std::memset(lookup.output[i], 0, row_bytes_);
    } else if (key.slot || fills_misses) {
      std::memcpy(lookup.output[i], current_row(key), row_bytes_);
    }
    if (key.slot && !lookup.hits.empty()) lookup.hits[i / 64] |= std::uint64_t{1} << (i % 64);
  }
}

void Model::pool(const Lookup& lookup, const std::vector<Key>& keys, Fault& fault) {
  const Pooling& pooling = lookup.pooling;
  const Dtype dtype = setup_.config.value_dtype;
  const Fault broken = broken_offsets(pooling.offsets, keys.size());
  if (broken.kind != Fault::Kind::none) fault = broken;
  const auto start_of = [&](std::size_t bag) -> std::size_t {
    if (broken.kind != Fault::Kind::none) return 0;
    return pooling.offsets.size != 0 ? pooling.offsets[bag] : bag * pooling.hotness;
  };
  const bool mean = pooling.type == PoolingType::mean || pooling.type == PoolingType::weighted_mean;

  std::vector<Term> terms;
  for (std::size_t bag = 0; bag < lookup.output.count; ++bag) {
    terms.clear();
    for (std::size_t i = start_of(bag); i < start_of(bag + 1); ++i) {
      terms.push_back(
          {keys[i].kind == KeyClass::padding, current_row(keys[i]),
           is_weighted(pooling.type) ? load_float(pooling.weight_dtype, pooling.weights[i]) : 1});
    }
    auto sum = sum_bag(terms, dtype, elements_in_row(dtype, row_bytes_));
    if (!sum || (mean && sum->weight == 0)) {
      std::memset(lookup.output[bag], 0, lookup.output.row_bytes);
      continue;
    }
    if (mean) {
      for (float& value : sum->values) value /= sum->weight;
    }
    encode_row(pooling.output_dtype, sum->values, lookup.output[bag]);
  }
}

void Model::count_and_learn(const std::vector<Key>& keys, Counters& counters) {
  const bool backed = setup_.backed();
  const auto count = [&](RowId id, auto counter, auto table_counter) {
    if (!setup_.config.count_misses) return;
    ++(counters.*counter);
    if (backed) ++(table_counters_[table_of(id)].*table_counter);
  };
  Policy::Batch batch;
  std::pmr::monotonic_buffer_resource arena;
  std::pmr::unordered_set<RowId> missed(keys.size(), &arena);
  for (const Key& key : keys) {
    if (key.kind != KeyClass::counted) continue;
    batch.ids.push_back(key.id);
    if (key.slot) {
      batch.hit_slots.push_back(*key.slot);
      count(key.id, &Counters::hits, &TableCounters::hits);
      continue;
    }
    count(key.id, &Counters::misses, &TableCounters::misses);
    if (missed.insert(key.id).second) batch.distinct_misses.push_back(key.id);
  }
  if (batch.ids.empty()) return;
  ++counters.batches;

  const auto admissions = policy_.learn(batch, backed);
  for (std::size_t i = 0; backed && i < admissions.size(); ++i) {
    const RowId id = batch.distinct_misses[i];
    count(id, &Counters::fetched_rows, &TableCounters::fetched_rows);
    ++(admissions[i] ? counters.admitted : counters.refused);
    if (!admissions[i]) continue;
    if (admissions[i]->evicted) ++counters.evicted;
    std::memcpy(slot_row(admissions[i]->slot), table_row(id), row_bytes_);
  }
}

Outcome Model::write(const Write& write) {
  Outcome outcome;
  const std::vector<Key> keys = classify(write.keys, {}, outcome);
  if (outcome.fault.kind != Fault::Kind::none) outcome.fault.position += write.first_position;
  if (is_insert(write.kind)) {
    insert(write, keys, outcome.counters);
  } else if (write.kind == OperationKind::update_accumulate) {
    accumulate(write, keys);
  } else if (write.kind == OperationKind::update) {
    for (std::size_t i = 0; i < keys.size(); ++i) {
      for (std::byte* row : rows_to_update(write, keys[i]))
        std::memcpy(row, write.rows[i], row_bytes_);
    }
  } else {
    for (const Key& key : keys) {
      if (key.slot && policy_.slot_of(key.id)) policy_.erase(*key.slot);
    }
  }
  return outcome;
}

void Model::insert(const Write& write, const std::vector<Key>& keys, Counters& counters) {
  const InsertOptions& options = write.options;
  const Manner manner = policy_.begin_insert(options.follow_heuristic);
  const auto store = [&](std::size_t position, std::size_t slot) {
    const bool given = write.kind == OperationKind::insert;
    std::memcpy(slot_row(slot), given ? write.rows[position] : table_row(keys[position].id),
                row_bytes_);
  };
  std::ranges::fill(options.evicted_ids, setup_.padding_id());

  std::unordered_set<RowId> seen;
  std::vector<std::size_t> absent;
  for (std::size_t i = keys.size(); i-- > 0;) {
    if (keys[i].kind != KeyClass::counted || !seen.insert(keys[i].id).second) continue;
    if (const auto slot = keys[i].slot) {
      ++counters.present;
      policy_.protect(*slot);
      store(i, *slot);
    } else {
      absent.push_back(i);
    }
  }
  for (const std::size_t i : absent) {
    const auto admission = policy_.offer_inserted(keys[i].id, manner);
    ++(admission ? counters.admitted : counters.refused);
    if (!admission) continue;
    if (admission->evicted) {
      ++counters.evicted;
      if (!options.evicted_ids.empty()) options.evicted_ids[i] = *admission->evicted;
      if (options.evicted_rows.count != 0) {
        std::memcpy(options.evicted_rows[i], slot_row(admission->slot), row_bytes_);
      }
    }
    store(i, admission->slot);
  }
}

std::vector<std::byte*> Model::rows_to_update(const Write& write, const Key& key) {
  std::vector<std::byte*> rows;
  if (key.slot) rows.push_back(slot_row(*key.slot));
  if (key.kind == KeyClass::counted && setup_.writes_through() && !write.cache_only)
    rows.push_back(table_row(key.id));
  return rows;
}

void Model::accumulate(const Write& write, const std::vector<Key>& keys) {
  const Dtype dtype = setup_.config.value_dtype;
  std::unordered_map<RowId, std::vector<Term>> bags;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    if (keys[i].kind == KeyClass::counted) bags[keys[i].id].push_back({.row = write.rows[i]});
  }
  std::vector<float> values(elements_in_row(dtype, row_bytes_));
  for (const auto& [id, bag] : bags) {
    const BagSum sum = *sum_bag(bag, write.delta_dtype, values.size());
    for (std::byte* row : rows_to_update(write, {KeyClass::counted, id, policy_.slot_of(id)})) {
      decode_row(dtype, row, values);
      for (std::size_t i = 0; i < values.size(); ++i) values[i] += sum.values[i];
      encode_row(dtype, values, row);
    }
  }
}

void Model::load_image(const CacheImage& image, ConstRows slot_rows) {
  policy_.load_image(image);
  for (const ScoredRow& row : resident_rows(image)) {
    const std::size_t slot = *policy_.slot_of(row.id);
    std::memcpy(slot_row(slot), setup_.backed() ? table_row(row.id) : slot_rows[slot], row_bytes_);
  }
}

void Model::refresh() {
  for (const ScoredRow& row : resident_rows(policy_.image(ImageScope::resident))) {
    std::memcpy(slot_row(*policy_.slot_of(row.id)), table_row(row.id), row_bytes_);
  }
}

}  // namespace hotrow::reference
