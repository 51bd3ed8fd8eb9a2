#include "memory/stager.hpp"

#include "hotrow/memory/copy.hpp"
#include "hotrow/memory/device.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow {

Stager::StandIn& Stager::stand_in(std::size_t index) {
  while (stand_ins_.size() <= index) stand_ins_.push_back({RowBuffer(space_, allocator_)});
  return stand_ins_[index];
}

void Stager::reserve(std::size_t count, std::size_t bytes) {
  for (std::size_t index = 0; index < count; ++index)
    stand_in(index).memory.values<std::byte>(bytes);
}

void Stager::free_stand_ins() {
  if (has_staged()) synchronize(stream_);
  used_ = 0;
  uses_pinned_ = false;
}

void Stager::begin(Stream stream, bool captured) {
  free_stand_ins();  // The last call may have failed with copies under way.
  stream_ = stream;
  captured_ = captured;
}

void Stager::stage(Rows& rows, Use use) {
  if (rows.count == 0 || rows.space != unreachable_) return;
  require(!captured_, "a captured call needs all its buffers in device or pinned memory");
  StandIn& next = stand_in(used_);
  next.rows = next.memory.rows(rows.count, rows.row_bytes);
  next.origin = use == Use::read ? Rows{} : rows;
  ++used_;
  if (use != Use::written) copy(rows, next.rows, stream_);
  rows = next.rows;
}

void Stager::stage(ConstRows& rows) {
  Rows unwritten{const_cast<std::byte*>(rows.data), rows.count, rows.row_bytes, rows.stride,
                 rows.space};
  stage(unwritten, Use::read);
  rows = unwritten;
}

void Stager::stage(Indices& indices) {
  ConstRows rows{indices.data, indices.size, indices.width, indices.width, indices.space};
  stage(rows);
  indices.data = rows.data;
  indices.space = rows.space;
}

void Stager::stage(Span<std::uint64_t>& words, Use use) {
  Rows rows = rows_of(words, 1);
  stage(rows, use);
  words = {reinterpret_cast<std::uint64_t*>(rows.data), words.size, rows.space};
}

void Stager::pin(Indices& indices, const HostCopy& host_copy) {
  synchronize(stream_);  // It may still be writing them.
  const std::size_t bytes = indices.size * indices.width;
  std::byte* stand_in = pinned_.values<std::byte>(bytes).data;
  host_copy({indices.data, bytes}, stand_in);
  uses_pinned_ = true;
  indices.data = stand_in;
  indices.space = MemorySpace::pinned;
}

void Stager::finish() {
  for (std::size_t index = 0; index < used_; ++index) {
    const StandIn& used = stand_ins_[index];
    if (used.origin.count != 0) copy(used.rows, used.origin, stream_);
  }
  free_stand_ins();
}

}  // namespace hotrow
