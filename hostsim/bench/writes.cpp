#include <cstring>
#include <unordered_map>

#include "hostsim/bench/cases.hpp"
#include "hotrow/memory/copy.hpp"
#include "hotrow/memory/gather.hpp"

namespace hotrow::bench {
namespace {

constexpr std::size_t kUntimedWrites = 2;

void write_and_wait(Context& context, OperationKind kind, Keys keys, ConstRows rows, Dtype dtype) {
  if (kind == OperationKind::insert) context.insert(keys, rows);
  if (kind == OperationKind::update) context.update(keys, rows);
  if (kind == OperationKind::update_accumulate) context.update_accumulate(keys, rows, dtype);
  if (kind == OperationKind::erase) context.erase(keys);
  context.wait();
}

/// What the cache holds for some keys, with the table's row for each absent one.
struct Contents {
  std::vector<std::byte> bytes;
  std::vector<std::uint64_t> resident;
  Rows rows;

  Contents(Context& context, ConstRows table, const KeyBatches& keys, std::size_t batch)
      : bytes(keys.batch_keys() * table.row_bytes),
        resident(mask_words(keys.batch_keys())),
        rows(rows_of(host_span(bytes), table.row_bytes)) {
    context.peek(keys[batch], rows, host_span(resident));
    const std::vector<std::int64_t> table_rows = keys.rows(batch);
    for (std::size_t i = 0; i < rows.count; ++i) {
      if (!holds(i)) std::memcpy(rows[i], table[table_rows[i]], rows.row_bytes);
    }
  }

  bool holds(std::size_t key) const { return mask_bit(resident.data(), key); }
};

/// Repeats the write on the cpu engine, in a table made of the rows `before` it, and counts the
/// keys for which the cache or the real table differs.
std::uint64_t wrong_writes(const WriteCase& write, const Layout& layout,
                           const std::vector<std::int64_t>& table_rows, ConstRows written,
                           const Contents& before, const Contents& after) {
  std::unordered_map<std::int64_t, std::int64_t> first_position(table_rows.size());
  std::vector<std::int64_t> model_keys;
  model_keys.reserve(table_rows.size());
  for (const std::int64_t row : table_rows) {
    model_keys.push_back(first_position.try_emplace(row, std::ssize(model_keys)).first->second);
  }
  const Dtype dtype = layout.config.value_dtype;
  Context model = model_of(before.rows, dtype);
  const std::size_t part = layout.config.max_modify_size;
  for (std::size_t first = 0; is_update(write.kind) && first < written.count; first += part) {
    const std::size_t count = std::min(part, written.count - first);
    write_and_wait(model, write.kind, host_span(model_keys).slice(first, count),
                   written.slice(first, count), dtype);
  }
  std::uint64_t wrong = 0;
  for (std::size_t i = 0; i < table_rows.size(); ++i) {
    const auto is_expected = [&](const std::byte* row) {
      return std::memcmp(row, before.rows[model_keys[i]], written.row_bytes) == 0;
    };
    bool right = write.kind == OperationKind::erase ? !after.holds(i)
                                                    : !after.holds(i) || is_expected(after.rows[i]);
    if (is_update(write.kind)) right = right && after.holds(i) == before.holds(i);
    if (write.through) right = right && is_expected(layout.table[table_rows[i]]);
    wrong += right ? 0 : 1;
  }
  return wrong;
}

KeyBatches new_sparse_keys(const Rig& rig, std::size_t batch, std::size_t count) {
  std::vector<std::int64_t> keys(count);
  for (std::size_t i = 0; i < count; ++i) keys[i] = sparse_key(i, mix64(batch));
  return {keys, count, rig.settings()};
}

/// Runs the writes that `call` makes, and times all but the first few.
template <class Call>
Result time_calls(Rig& rig, Subject& subject, std::size_t batch_keys, Call call) {
  const std::size_t timed = rig.scale().timed_writes;
  Result result{.keys = timed * batch_keys, .calls = timed};
  for (std::size_t number = 0; number < kUntimedWrites + timed; ++number) {
    const auto measured = [&](const std::function<void()>& work) {
      if (number < kUntimedWrites) return work();
      const double before = result.seconds;
      subject.time(result, work);
      result.latencies.add(result.seconds - before);
    };
    result.mismatches = call(number, number + 1 == kUntimedWrites + timed, measured);
  }
  return result;
}

}  // namespace

Result time_write(Rig& rig, const WriteCase& write) {
  Layout layout = rig.steady_layout();
  layout.config.disable_uvm_update = !write.through;
  if (!write.modify_on_gpu) layout.config.modify_on_gpu = false;
  Subject subject(rig, layout);
  Context& context = subject.context();
  const KeyBatches keys(layout.workload, subject.start_warm(),
                        kUntimedWrites + rig.scale().timed_writes, rig.settings());
  RowBuffer buffer(engine_space(rig.settings()));
  const Rows rows = buffer.rows(keys.batch_keys(), layout.table.row_bytes);
  // The new rows and deltas of an update, which differ among a key's repeats.
  hotrow::copy(layout.table.slice(0, std::min(rows.count, layout.table.count)),
               rows.slice(0, std::min(rows.count, layout.table.count)), nullptr);
  synchronize(nullptr);

  return time_calls(rig, subject, rows.count, [&](std::size_t batch, bool last, auto measured) {
    if (write.kind == OperationKind::insert) {
      const std::vector<std::int64_t> selected = keys.rows(batch);
      gather_rows(layout.table, Dtype::unknown, host_span(selected), rows, Dtype::unknown, nullptr);
    } else if (write.kind == OperationKind::erase && batch > 0) {
      context.find(keys[batch - 1], rows);  // Brings the hot rows back.
      context.wait();
    }
    std::optional<Contents> before;
    if (last) before.emplace(context, layout.table, keys, batch);
    measured(
        [&] { write_and_wait(context, write.kind, keys[batch], rows, layout.config.value_dtype); });
    if (!last) return std::uint64_t{0};
    return wrong_writes(write, layout, keys.rows(batch), rig.on_host(rows), *before,
                        Contents(context, layout.table, keys, batch));
  });
}

std::size_t fill_sparse(Rig& rig, Subject& subject, ConstRows rows) {
  const std::size_t batches = divide_rounding_up(2 * subject.table().capacity(), rows.count);
  for (std::size_t batch = 0; batch < batches; ++batch) {
    const KeyBatches keys = new_sparse_keys(rig, batch, rows.count);
    write_and_wait(subject.context(), OperationKind::insert, keys[0], rows, Dtype::unknown);
  }
  return batches;
}

Result time_insert_evict(Rig& rig) {
  const std::size_t batch_keys =
      rig.settings().batch != 0 ? rig.settings().batch : rig.scale().resident_rows / 4;
  Layout layout{rig.config(128)};
  if (layout.config.cache_size == 0 && layout.config.capacity == 0) {
    layout.config.capacity = 4 * rig.scale().resident_rows;
  }
  layout.table = rig.table(batch_keys, layout.config.row_size_in_bytes);
  RowBuffer buffer(engine_space(rig.settings()));
  const Rows rows = buffer.rows(batch_keys, layout.table.row_bytes);
  hotrow::copy(layout.table, rows, nullptr);
  synchronize(nullptr);
  Subject subject(rig, layout, Backing::none);
  const std::size_t first = fill_sparse(rig, subject, rows);

  return time_calls(rig, subject, batch_keys, [&](std::size_t batch, bool last, auto measured) {
    const KeyBatches keys = new_sparse_keys(rig, first + batch, batch_keys);
    const Counters before = subject.table().counters();
    measured([&] {
      write_and_wait(subject.context(), OperationKind::insert, keys[0], rows, Dtype::unknown);
    });
    if (!last) return std::uint64_t{0};
    const Contents after(subject.context(), layout.table, keys, 0);
    std::uint64_t resident = 0;
    std::uint64_t wrong = 0;
    for (std::size_t i = 0; i < batch_keys; ++i) {
      resident += after.holds(i) ? 1 : 0;
      wrong += std::memcmp(after.rows[i], layout.table[i], rows.row_bytes) != 0 ? 1 : 0;
    }
    // Only a later part of a long write may evict what this call admitted.
    const bool one_part = batch_keys <= layout.config.max_modify_size;
    const std::uint64_t admitted = (subject.table().counters() - before).admitted;
    return wrong + (one_part ? admitted - std::min(admitted, resident) : 0);
  });
}

}  // namespace hotrow::bench
