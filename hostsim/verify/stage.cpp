#include "hostsim/verify/stage.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "hostsim/verify/differences.hpp"
#include "hotrow/memory/copy.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow {
namespace {

constexpr std::size_t kGuardBytes = 128;
constexpr std::byte kPattern{0xA5};
constexpr std::array<std::string_view, std::tuple_size_v<Regions>> kRoleNames{
    "keys", "values", "offsets", "output", "hit mask", "evicted_ids", "evicted_rows"};

std::size_t start_of(const Region& region) {
  return (region.offset / kGuardBytes - 1) * kGuardBytes;
}

std::size_t end_of(const Region& region) {
  const std::size_t last = region.offset + region.count * region.stride;
  return (divide_rounding_up(last, kGuardBytes) + 1) * kGuardBytes;
}

template <class T>
Span<T> span_of(Rows rows) {
  return {reinterpret_cast<T*>(rows.data), rows.count, rows.space};
}

Indices indices_of(Rows rows) {
  if (rows.row_bytes == sizeof(std::int32_t)) return span_of<std::int32_t>(rows);
  return span_of<std::int64_t>(rows);
}

std::size_t bags_in(const Step& step) {
  if (step.pooling == PoolingType::concatenate) return step.keys.size();
  if (!step.offsets.empty()) return step.offsets.size() - 1;
  return step.hotness == 0 ? 0 : step.keys.size() / step.hotness;
}

/// Names the byte at `offset` from the region's first.
std::string locate(const Step& step, Role role, const Region& region, std::ptrdiff_t offset,
                   std::byte wrong_bits) {
  if (offset < 0) return concat(-offset, " bytes before its start");
  const std::size_t row = offset / region.stride;
  const std::size_t byte = offset % region.stride;
  if (row >= region.count)
    return concat("byte ", offset - region.count * region.stride, " past its end");
  if (role == Role::mask) {
    const std::size_t bit = 8 * offset + std::countr_zero(std::to_integer<unsigned>(wrong_bits));
    if (bit >= step.keys.size()) return concat("spare bit ", bit);
    return concat("key ", step.key(bit), " at position ", bit);
  }
  const bool by_key = role != Role::offsets && step.kind != OperationKind::load_image &&
                      (role != Role::output || step.kind != OperationKind::find_and_pool);
  return concat(by_key ? concat("key ", step.key(row), " at position ", row) : concat("row ", row),
                ", byte ", byte, byte >= region.row_bytes ? " (between rows)" : "");
}

}  // namespace

Stage::Stage(bool on_gpu, std::shared_ptr<Allocator> allocator)
    : on_gpu_(on_gpu), allocator_(std::move(allocator)) {}

void Stage::clear() {
  for (Block& each : blocks_) {
    each.expected.clear();
    each.actual.clear();
  }
}

Region Stage::place(MemorySpace space, std::size_t count, std::size_t row_bytes, std::size_t shift,
                    std::size_t gap, std::span<const std::byte> contents) {
  if (count == 0) return {};
  if (!on_gpu_) space = MemorySpace::host;
  Block& target = block(space);
  const Region region{space, target.actual.size() + kGuardBytes + shift % kGuardBytes, count,
                      row_bytes, row_bytes + gap};
  for (std::vector<std::byte>* bytes : {&target.expected, &target.actual}) {
    bytes->resize(end_of(region), kPattern);
    const std::size_t piece = gap == 0 ? contents.size() : row_bytes;
    for (std::size_t i = 0; i * piece < contents.size(); ++i) {
      std::memcpy(&(*bytes)[region.offset + i * region.stride], &contents[i * piece], piece);
    }
  }
  return region;
}

Region Stage::place_indices(MemorySpace space, std::span<const std::int64_t> indices, bool int32,
                            std::size_t shift) {
  if (!int32) return place(space, indices.size(), 8, 8 * shift, 0, std::as_bytes(indices));
  const std::vector<std::int32_t> narrow(indices.begin(), indices.end());
  return place(space, indices.size(), 4, 4 * shift, 0, std::as_bytes(std::span(narrow)));
}

Regions Stage::add(const Step& step, std::span<const std::byte> values, const Table& table) {
  const Config config = table.config();
  const Placement& at = step.placement;
  const std::size_t keys = step.keys.size();
  const std::size_t row_bytes = config.row_size_in_bytes;
  const std::size_t elements = elements_in_row(config.value_dtype, row_bytes);
  Regions regions;
  const auto region = [&](Role role) -> Region& { return regions[static_cast<std::size_t>(role)]; };
  const auto add_values = [&](MemorySpace space, std::size_t count, std::size_t bytes) {
    require(values.size() == count * bytes, "a step has ", values.size(), " bytes of values, but ",
            count * bytes, " are needed");
    region(Role::values) = place(space, count, bytes, at.shift, at.gap, values);
  };

  region(Role::keys) = place_indices(at.keys, step.keys, at.int32_keys, at.shift);
  if (step.kind == OperationKind::find || step.kind == OperationKind::peek) {
    region(Role::output) = place(at.rows, keys, row_bytes, at.shift, at.gap);
    std::vector<std::uint64_t> mask = step.mask;
    mask.resize(step.without_mask ? 0 : mask_words(keys));
    region(Role::mask) =
        place(at.others, mask.size(), 8, 8 * at.shift, 0, std::as_bytes(std::span(mask)));
  } else if (step.kind == OperationKind::find_and_pool) {
    region(Role::output) =
        place(at.rows, bags_in(step), bytes_in_row(step.output_dtype, elements), at.shift, at.gap);
    region(Role::offsets) = place_indices(at.others, step.offsets, at.int32_offsets, at.shift);
    if (is_weighted(step.pooling)) add_values(at.others, keys, bytes_in_row(step.value_dtype, 1));
  } else if (step.kind == OperationKind::insert || step.kind == OperationKind::update) {
    add_values(at.rows, keys, row_bytes);
  } else if (step.kind == OperationKind::update_accumulate) {
    add_values(at.rows, keys, bytes_in_row(step.value_dtype, elements));
  } else if (step.kind == OperationKind::load_image && table.backing().empty()) {
    add_values(at.rows, table.capacity(), row_bytes);
  }
  if (is_insert(step.kind) && step.report_evicted_ids) {
    region(Role::evicted_ids) = place(at.others, keys, 8, 8 * at.shift, 0);
    if (step.report_evicted_rows) {
      region(Role::evicted_rows) = place(at.others, keys, row_bytes, at.shift, at.gap);
    }
  }
  return regions;
}

void Stage::upload(Stream stream) {
  for (const MemorySpace space : {MemorySpace::pinned, MemorySpace::device}) {
    Block& each = block(space);
    const std::size_t bytes = each.actual.size();
    if (bytes == 0) continue;
    if (each.memory.size() < bytes) {
      each.memory = Buffer<std::byte>(std::bit_ceil(std::max<std::size_t>(bytes, 1 << 18)), space,
                                      allocator_);
    }
    hotrow::copy(host_span(each.actual), each.memory.span().slice(0, bytes), stream);
  }
}

void Stage::download(Stream stream) {
  for (const MemorySpace space : {MemorySpace::pinned, MemorySpace::device}) {
    Block& each = block(space);
    if (each.actual.empty()) continue;
    hotrow::copy(each.memory.span().slice(0, each.actual.size()), host_span(each.actual), stream);
  }
}

Rows Stage::rows(const Region& region, Side side) {
  if (region.count == 0) return {};
  Block& source = block(region.space);
  const MemorySpace space = side == Side::engine ? region.space : MemorySpace::host;
  std::byte* base = side == Side::reference      ? source.expected.data()
                    : space == MemorySpace::host ? source.actual.data()
                                                 : source.memory.data();
  return {base + region.offset, region.count, region.row_bytes, region.stride, space};
}

Keys Stage::keys(const Step& step, const Regions& regions, Side side) {
  return {indices_of(rows(region_of(regions, Role::keys), side)), step.table_ends};
}

void Stage::call(Context& context, const Step& step, const Regions& regions, Side side,
                 Ticket* ticket) {
  const auto of = [&](Role role) { return rows(region_of(regions, role), side); };
  const Keys keys = this->keys(step, regions, side);
  const Rows output = of(Role::output);
  const HitMask mask = span_of<std::uint64_t>(of(Role::mask));
  const Pooling pooling{step.pooling,     step.hotness,     indices_of(of(Role::offsets)),
                        of(Role::values), step.value_dtype, step.output_dtype};
  const InsertOptions options{step.follow_heuristic, span_of<RowId>(of(Role::evicted_ids)),
                              of(Role::evicted_rows)};
  switch (step.kind) {
    case OperationKind::find:
      return ticket ? context.commit_find(*ticket, output, mask) : context.find(keys, output, mask);
    case OperationKind::peek:
      return context.peek(keys, output, mask);
    case OperationKind::find_and_pool:
      return ticket ? context.commit_find_and_pool(*ticket, pooling, output)
                    : context.find_and_pool(keys, pooling, output);
    case OperationKind::insert:
      return context.insert(keys, of(Role::values), options);
    case OperationKind::insert_from_uvm:
      return context.insert_from_uvm(keys, options);
    case OperationKind::update:
      return context.update(keys, of(Role::values));
    case OperationKind::update_accumulate:
      return context.update_accumulate(keys, of(Role::values), step.value_dtype);
    case OperationKind::erase:
      return context.erase(keys);
    case OperationKind::clear:
      return context.clear();
    case OperationKind::set_heuristic:
      return context.set_heuristic(step.heuristic);
    case OperationKind::load_image:
      return context.load_image(step.image, of(Role::values));
    case OperationKind::refresh:
      return context.refresh();
  }
}

std::string Stage::difference(const Step& step, const Regions& regions) const {
  // Masks first: a wrong hit explains a wrong row.
  for (std::size_t role = regions.size(); role-- > 0;) {
    const Region& region = regions[role];
    if (region.count == 0) continue;
    const Block& source = blocks_[static_cast<std::size_t>(region.space)];
    const std::size_t start = start_of(region);
    const auto at =
        first_difference(&source.actual[start], &source.expected[start], end_of(region) - start);
    if (!at) continue;
    const std::byte actual = source.actual[start + *at];
    const std::byte expected = source.expected[start + *at];
    return concat(
        kRoleNames[role], ", ",
        locate(step, static_cast<Role>(role), region,
               static_cast<std::ptrdiff_t>(start + *at - region.offset), actual ^ expected),
        ": ", contrast(actual, expected), actual == kPattern ? " (never written?)" : "");
  }
  return {};
}

}  // namespace hotrow
