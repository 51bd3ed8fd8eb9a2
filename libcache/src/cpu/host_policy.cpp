#include "cpu/host_policy.hpp"

#include <algorithm>
#include <utility>

#include "cpu/bags.hpp"
#include "cpu/sparse_ids.hpp"
#include "steps/journal.hpp"

namespace hotrow::cpu {

using steps::KeyClass;
using steps::kNone;

namespace {

/// Calls `visit(table, first, end)` with the positions of each table's keys.
template <class Visit>
void for_each_table(const Keys& keys, Visit visit) {
  std::size_t first = 0;
  for (std::uint32_t table = 0; first < keys.size(); ++table) {
    const std::size_t end = keys.table_ends.empty() ? keys.size() : keys.table_ends[table];
    visit(table, first, end);
    first = end;
  }
}

/// Stores `resolve(position)` for a range of keys, and returns how many are out of range.
template <class Resolve>
std::uint32_t resolve_range(std::size_t first, std::size_t end, RowId* ids, KeyClass* classes,
                            Resolve resolve) {
  std::uint32_t out_of_range = 0;
  for (std::size_t position = first; position < end; ++position) {
    const steps::ResolvedKey key = resolve(position);
    ids[position] = key.id;
    classes[position] = key.kind;
    out_of_range += key.kind == KeyClass::out_of_range ? 1 : 0;
  }
  return out_of_range;
}

void report(Account& account, const Fault& fault) {
  if (account.fault.kind == Fault::Kind::none) account.fault = fault;
}

bool check_offsets(const Indices& offsets, std::size_t key_count, Account& account) {
  const std::size_t broken = first_broken_offset(offsets, key_count);
  if (broken == offsets.size) return true;
  report(account,
         {Fault::Kind::broken_offsets, broken, offsets[broken], OperationKind::find_and_pool});
  return false;
}

}  // namespace

HostPolicy::HostPolicy(const EngineSetup& setup)
    : setup_(setup),
      tables_(steps::table_refs(setup.backing)),
      key_space_(steps::key_space(tables_, setup.config.invalid_key, setup.padding_id())),
      sparse_rows_(tables_.size()),
      directory_(setup.geometry, setup.config.heuristic, setup.padding_id(), setup.allocator),
      table_counters_(tables_.size()) {
  for (std::size_t table = 0; table < tables_.size(); ++table) {
    if (!tables_[table].sparse) continue;
    sparse_maps_.push_back(
        index_sparse_ids(setup.backing[table], MemorySpace::host, setup.allocator, nullptr));
    sparse_rows_[table] = sparse_maps_.back()->ref();
  }
}

std::uint32_t HostPolicy::resolve(const Keys& keys, HitMask masked) {
  started_ = journal_words_ != 0 ? std::chrono::steady_clock::now() : started_;
  ids_.resize(keys.size());
  classes_.resize(keys.size());
  const auto find_sparse = [&](std::uint32_t table, std::int64_t key) {
    const auto found = sparse_rows_[table].find(key);
    return found ? static_cast<std::uint64_t>(found.value) : ~std::uint64_t{0};
  };
  std::uint32_t out_of_range = 0;
  for_each_table(keys, [&](std::uint32_t table, std::size_t first, std::size_t end) {
    const auto store = [&](auto resolve) {
      out_of_range += resolve_range(first, end, ids_.data(), classes_.data(), resolve);
    };
    // Copies, since a store to a byte could otherwise change any member.
    steps::KeySpace space = key_space_;
    const Indices indices = keys.indices;
    if (table != 0) space.first_table = tables_[table];  // It then stands for this table.
    if (masked.empty() && !space.first_table.sparse) {
      // The usual case has a loop of its own, which compilers turn into vector code.
      store([=](std::size_t position) { return space.resolve(indices[position], 0, find_sparse); });
      return;
    }
    store([=](std::size_t position) {
      return !masked.empty() && mask_bit(masked.data, position)
                 ? steps::ResolvedKey{space.padding_id, KeyClass::masked}
                 : space.resolve(indices[position], table, find_sparse);
    });
  });
  return out_of_range;
}

void HostPolicy::report_first_out_of_range(OperationKind kind, const Keys& keys,
                                           std::size_t first_position, Account& account) {
  if (setup_.config.out_of_range == OutOfRange::zero) return;
  const std::size_t position =
      std::ranges::find(classes_, KeyClass::out_of_range) - classes_.begin();
  const auto table = std::ranges::upper_bound(keys.table_ends, position) - keys.table_ends.begin();
  report(account, {Fault::Kind::key_out_of_range, first_position + position, keys.indices[position],
                   kind, static_cast<std::uint32_t>(table)});
}

void HostPolicy::count(const steps::Tally& tally, OperationKind kind, Account& account) {
  const Counters counted =
      steps::counters_of(tally, kind, setup_.backed(), setup_.config.count_misses);
  counters_ += counted;
  account.counters += counted;
}

void HostPolicy::count_by_table(const Keys& keys) {
  for_each_table(keys, [&](std::uint32_t table, std::size_t first, std::size_t end) {
    for (std::size_t position = first; position < end; ++position) {
      if (classes_[position] != KeyClass::counted) continue;
      ++(slots_[position] == kNone ? table_counters_[table].misses : table_counters_[table].hits);
    }
  });
  directory_.for_each_entry([&](const steps::Entry& entry) {
    if (slots_[entry.position] == kNone)
      ++table_counters_[key_space_.table_of(entry.id)].fetched_rows;
  });
}

bool HostPolicy::lookup(const Lookup& lookup, Account& account) {
  const std::uint32_t out_of_range = resolve(lookup.keys, lookup.hits);
  slots_.resize(ids_.size());
  if (lookup.kind == OperationKind::peek) {
    directory_.peek(ids_, slots_);
    return true;
  }
  const Indices& offsets = lookup.pooling.offsets;
  const bool sound = check_offsets(offsets, ids_.size(), account);
  if (out_of_range != 0) report_first_out_of_range(lookup.kind, lookup.keys, 0, account);

  steps::Tally tally = directory_.lookup(ids_, setup_.backed(), slots_);
  tally.out_of_range = out_of_range;
  count(tally, lookup.kind, account);
  if (tables_.size() > 1 && setup_.config.count_misses) count_by_table(lookup.keys);

  if (JournalEntry* entry = log(lookup.kind, lookup.keys, offsets.size)) {
    entry->hits = tally.hits;
    entry->hotness = lookup.pooling.hotness;
    for (std::size_t i = 0; i < offsets.size; ++i) entry->offsets.push_back(offsets[i]);
  }
  return sound;
}

void HostPolicy::write(const Write& write, Account& account, std::uint32_t other_threads) {
  const std::uint32_t out_of_range = resolve(write.keys, {});
  if (out_of_range != 0)
    report_first_out_of_range(write.kind, write.keys, write.first_position, account);
  steps::Tally tally{};
  if (is_insert(write.kind))
    tally = directory_.insert(ids_, write.options.follow_heuristic, other_threads);
  if (write.kind == OperationKind::erase) tally = directory_.erase(ids_, other_threads);
  tally.out_of_range = out_of_range;
  count(tally, write.kind, account);
  if (JournalEntry* entry = log(write.kind, write.keys)) {
    entry->follow_heuristic = write.options.follow_heuristic;
  }
}

void HostPolicy::clear() {
  directory_.clear();
  log(OperationKind::clear);
}

void HostPolicy::set_heuristic(const Heuristic& heuristic) {
  directory_.set_heuristic(heuristic);
  if (JournalEntry* entry = log(OperationKind::set_heuristic)) entry->heuristic = heuristic;
}

void HostPolicy::load_image(const CacheImage& image) {
  directory_.load_image(image);
  log(OperationKind::load_image);
}

TableStatus HostPolicy::status() const {
  TableStatus status{counters_, table_counters_, directory_.resident_rows(),
                     directory_.half_life()};
  if (tables_.size() == 1) status.tables[0] = steps::share_of_only_table(counters_);
  return status;
}

JournalEntry* HostPolicy::log(OperationKind kind, const Keys& keys, std::size_t offsets) {
  timing_ = false;
  if (journal_words_ == 0) return nullptr;
  const std::uint64_t sequence = journal_.next_sequence++;
  const std::size_t words =
      steps::journal_record_words(keys.table_ends.size(), keys.size(), offsets);
  if (journal_words_used_ + words > journal_words_) return nullptr;
  journal_words_used_ += words;
  timing_ = keys.size() != 0;
  return &journal_.entries.emplace_back(
      JournalEntry{.sequence = sequence,
                   .kind = kind,
                   .ids = {ids_.begin(), ids_.begin() + static_cast<std::ptrdiff_t>(keys.size())},
                   .table_ends = {keys.table_ends.begin(), keys.table_ends.end()}});
}

void HostPolicy::stop_clock() {
  if (!std::exchange(timing_, false)) return;
  journal_.entries.back().nanoseconds =
      std::chrono::nanoseconds(std::chrono::steady_clock::now() - started_).count();
}

CacheImage HostPolicy::restart_journal(std::size_t bytes, ImageScope scope) {
  CacheImage image = directory_.image(scope);
  journal_ = {};
  journal_words_ = bytes / sizeof(std::uint64_t);
  journal_words_used_ = 0;
  return image;
}

JournalPage HostPolicy::read_journal() {
  journal_words_used_ = 0;
  return {std::exchange(journal_.entries, {}), journal_.next_sequence};
}

}  // namespace hotrow::cpu
