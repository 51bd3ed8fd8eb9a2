#include "weight_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <system_error>

#include "hotrow/io/redo_log.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow::python {
namespace {

/// A multiple of every page size.
constexpr std::size_t kBlockBytes = std::size_t{64} << 10;
constexpr std::size_t kMostRunBytes = std::size_t{1} << 20;

Rows rows_at(const std::byte* data, ConstRows shape) {
  return {const_cast<std::byte*>(data), shape.count, shape.row_bytes, shape.stride};
}

[[noreturn]] void fail_as_stale(const std::string& message) {
  throw std::system_error(ESTALE, std::generic_category(), message);
}

}  // namespace

std::unique_ptr<WeightFile> WeightFile::open(ConstRows rows, View view, Writes writes,
                                             bool on_gpu) {
  const std::optional<FilePosition> position = file_position_of(rows.data);
  if (!position || access(position->path.c_str(), R_OK) != 0) return nullptr;
  std::unique_ptr<WeightFile> file;
  try {
    file = std::make_unique<WeightFile>(*position, rows, view, writes, on_gpu);
  } catch (const std::system_error&) {
    // Some file systems refuse these mappings. Rows that are only borrowed work without them.
    if (view == View::borrowed && writes == Writes::never) return nullptr;
    throw;
  }
  // Not by fstat, whose numbers differ from a mapping's on an overlay file system.
  const std::optional<FilePosition> opened = file_position_of(file->watch_.address());
  if (!opened || opened->file != position->file) return nullptr;
  const TruncationGuard::Scope scope;
  file->settle();
  if (view == View::borrowed && writes == Writes::on_flush) file->note_direct_write();
  file->check();
  return file;
}

WeightFile::WeightFile(const FilePosition& position, ConstRows rows, View view, Writes writes,
                       bool on_gpu)
    : view_(view),
      writes_(writes),
      offset_(position.offset),
      given_(position.shared ? nullptr : rows.data),
      file_(position.path, is_writable() ? O_RDWR : O_RDONLY),
      watch_(file_, offset_ + rows.extent()),
      shared_(file_, offset_, rows.extent(),
              writes == Writes::at_once ? PROT_READ | PROT_WRITE : PROT_READ, MAP_SHARED),
      private_(view == View::copied ? map_private() : nullptr),
      in_file_(rows_at(shared_.bytes().data(), rows)),
      rows_(rows_at(view == View::borrowed ? rows.data
                    : private_             ? private_->bytes().data()
                                           : in_file_.data,
                    rows)),
      file_guard_(shared_.bytes(), false),
      rows_guard_({rows_.data, rows.extent()}, on_gpu),
      is_changed_(writes == Writes::on_flush ? rows.count : 0),
      // Pinning copies every page of a private mapping.
      is_copied_(is_copy() ? (offset_ % kBlockBytes + rows.extent()) / kBlockBytes + 1 : 0,
                 on_gpu) {}

std::unique_ptr<io::FileMapping> WeightFile::map_private() const {
  return std::make_unique<io::FileMapping>(file_, offset_, shared_.bytes().size(),
                                           PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE);
}

bool WeightFile::equals_given() const {
  if (given_ == nullptr) return true;
  const TruncationGuard::Scope scope;
  check();
  const Rows other = rows_at(given_, rows_);
  std::size_t row = 0;
  while (row < other.count && std::memcmp(other[row], in_file_[row], other.row_bytes) == 0) ++row;
  return row == other.count;
}

bool WeightFile::differs(std::size_t row) const {
  return std::memcmp(rows_[row], in_file_[row], rows_.row_bytes) != 0;
}

void WeightFile::check() const {
  if (!watch_.was_truncated() && !file_guard_.was_hit() && !rows_guard_.was_hit()) return;
  fail_as_stale(concat(file_.path(),
                       " was overwritten, cut short or lost while a table used it; "
                       "make a new table from it"));
}

void WeightFile::require_path() const {
  if (file_.is_at_path()) return;
  fail_as_stale(concat("cannot flush to ", file_.path(),
                       ", which was replaced, moved or deleted while a table used it"));
}

/// Notes the file's state at a time when no flush is half done.
void WeightFile::settle() {
  watch_.mark_seen();
  if (!io::finish_changes(file_.path())) return;
  watch_.mark_seen();
  io::finish_changes(file_.path());
}

void WeightFile::mark_copied(std::size_t row) {
  const std::size_t first = offset_ % kBlockBytes + row * rows_.stride;
  std::fill(is_copied_.begin() + first / kBlockBytes,
            is_copied_.begin() + (first + rows_.row_bytes - 1) / kBlockBytes + 1, true);
}

void WeightFile::mark_changed(std::size_t row) {
  if (is_changed_[row]) return;
  changed_.push_back(row);
  is_changed_[row] = true;
  mark_copied(row);
}

void WeightFile::follow() {
  const TruncationGuard::Scope scope;
  const auto held = hold();
  behind_ = true;
  settle();
  check();
  const std::scoped_lock lock(mutex_);
  const std::size_t lead = offset_ % kBlockBytes;
  for (std::size_t block = 0, row = 0; block < is_copied_.size(); ++block) {
    if (!is_copied_[block]) continue;
    row = std::max(row, (std::max(block * kBlockBytes, lead) - lead) / rows_.stride);
    for (; row < rows_.count && lead + row * rows_.stride < (block + 1) * kBlockBytes; ++row) {
      if ((writes_ == Writes::on_flush && is_changed_[row]) || !differs(row)) continue;
      std::memcpy(rows_[row], in_file_[row], rows_.row_bytes);
      mark_copied(row);
    }
  }
  behind_ = false;
}

void WeightFile::note_update(std::span<const std::int64_t> rows) {
  const std::scoped_lock lock(mutex_);
  if (writes_ == Writes::on_flush) {
    for (const std::int64_t row : rows) mark_changed(row);
  } else if (writes_ == Writes::at_once && is_copy()) {
    for (const std::int64_t row : rows) std::memcpy(in_file_[row], rows_[row], rows_.row_bytes);
    watch_.announce_write();
  } else if (writes_ == Writes::at_once) {
    watch_.skip_own_write();  // Other caches over this file are aliases, and have the rows.
  }
}

void WeightFile::note_direct_write() {
  if (writes_ != Writes::on_flush) return follow();
  const TruncationGuard::Scope scope;
  const auto held = hold();
  const std::scoped_lock lock(mutex_);
  check();
  const std::size_t known = changed_.size();
  is_copied_.assign(is_copied_.size(), true);
  for (std::size_t row = 0; row < rows_.count; ++row) {
    if (differs(row)) mark_changed(row);
  }
  if (changed_.size() != known && (behind_ || watch_.poll())) in_conflict_ = true;
}

void WeightFile::refresh(bool may_be_direct) {
  const bool is_direct = may_be_direct && writes_ == Writes::on_flush && !behind_ && !watch_.poll();
  is_direct ? note_direct_write() : follow();
}

void WeightFile::flush() {
  const TruncationGuard::Scope scope;
  const auto held = hold();
  const std::scoped_lock lock(mutex_);
  if (writes_ != Writes::at_once && changed_.empty()) return;
  check();
  require_path();
  if (in_conflict_) {
    fail_as_stale(concat("cannot flush to ", file_.path(),
                         ": another writer changed it while these weights were written in place, "
                         "and the two cannot be told apart; save the weights to another file"));
  }
  writes_ == Writes::at_once ? file_.sync() : write_changed_rows();
  check();
  require_path();
}

void WeightFile::write_changed_rows() {
  std::ranges::sort(changed_);
  const auto list = [&](const io::LogChange& log) {
    require_path();
    if (watch_.poll()) behind_ = true;
    for (auto row = changed_.begin(); row != changed_.end();) {
      const std::size_t first = *row++;
      if (!differs(first)) continue;
      std::size_t bytes = rows_.row_bytes;
      const auto continues_run = [&] {
        return row != changed_.end() && rows_[*row] == rows_[first] + bytes && differs(*row);
      };
      for (; bytes < kMostRunBytes && continues_run(); ++row) bytes += rows_.row_bytes;
      log(offset_ + first * rows_.stride, {in_file_[first], bytes}, {rows_[first], bytes});
    }
  };
  io::change_file(file_.path(), list, [&] { check(); });
  watch_.announce_write();
  for (const std::size_t row : changed_) is_changed_[row] = false;
  changed_.clear();
}

}  // namespace hotrow::python
