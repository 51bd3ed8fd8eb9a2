#include "gpu/stager.hpp"

#include "hotrow/memory/copy.hpp"
#include "hotrow/memory/device.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow::gpu {

void Stager::reserve(std::size_t count, std::size_t bytes) {
  while (stand_ins_.size() < count) stand_ins_.push_back({.memory = {bytes, space_, allocator_}});
}

void Stager::begin(Stream stream, bool captured) {
  if (used_ != 0) synchronize(stream_);  // The last call failed with copies under way.
  used_ = 0;
  stream_ = stream;
  captured_ = captured;
}

void Stager::stage(Rows& rows, Use use) {
  if (rows.count == 0 || rows.space != unreachable_) return;
  require(!captured_, "a captured call needs all its buffers in device or pinned memory");
  if (used_ == stand_ins_.size()) stand_ins_.emplace_back();
  StandIn& stand_in = stand_ins_[used_];
  const std::size_t bytes = rows.count * rows.row_bytes;
  if (stand_in.memory.size() < bytes) {
    stand_in.memory = {};
    stand_in.memory = {bytes + bytes / 8, space_, allocator_};
  }
  ++used_;
  stand_in.rows = rows_of(stand_in.memory.span().slice(0, bytes), rows.row_bytes);
  stand_in.origin = use == Use::read ? Rows{} : rows;
  if (use != Use::written) copy(rows, stand_in.rows, stream_);
  rows = stand_in.rows;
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

void Stager::finish() {
  if (used_ == 0) return;
  for (std::size_t index = 0; index < used_; ++index) {
    const StandIn& stand_in = stand_ins_[index];
    if (stand_in.origin.count != 0) copy(stand_in.rows, stand_in.origin, stream_);
  }
  synchronize(stream_);
  used_ = 0;
}

}  // namespace hotrow::gpu
