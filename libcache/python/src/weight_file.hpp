#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "file_watch.hpp"
#include "hotrow/io/open_file.hpp"
#include "hotrow/memory/fork.hpp"
#include "hotrow/memory/mapped_file.hpp"
#include "hotrow/spec/span.hpp"
#include "truncation_guard.hpp"

namespace hotrow::python {

/// A backing table's rows and the file that they are mapped from, kept in step. For any thread.
class WeightFile {
 public:
  /// The memory that the cache uses: the caller's mapping, or a shared or private one of its own.
  enum class View : std::uint8_t { borrowed, shared, copied };
  /// When updates go to the file.
  enum class Writes : std::uint8_t { never, on_flush, at_once };

  /// Null if no file that can still be found is mapped at `rows`.
  static std::unique_ptr<WeightFile> open(ConstRows rows, View view, Writes writes, bool on_gpu);
  WeightFile(const FilePosition& position, ConstRows rows, View view, Writes writes, bool on_gpu);

  Rows rows() const { return rows_; }
  bool is_writable() const { return writes_ != Writes::never; }
  /// Maps the rows once more, so that writing to them changes nothing else.
  std::unique_ptr<io::FileMapping> map_private() const;
  /// Whether the rows given to `open` are still the file's, as those of a private mapping may not
  /// be.
  bool equals_given() const;

  /// Throws std::system_error if the rows are gone.
  void check() const;
  /// Whether someone else has written to the file since `follow`.
  bool is_behind() { return behind_ || watch_.was_written(); }
  /// Takes the file's rows, except where they have been updated since the last flush.
  void follow();

  /// To be held from before an update until `note_update` has heard of it.
  [[nodiscard]] std::unique_lock<std::mutex> hold() { return std::unique_lock<std::mutex>(turn_); }
  void note_update(std::span<const std::int64_t> rows);

  /// After the rows were written directly: finds those that `flush` must write.
  void note_direct_write();
  /// After an unseen write to the file or, if `may_be_direct`, to the rows.
  void refresh(bool may_be_direct);
  void flush();

 private:
  bool is_copy() const { return view_ == View::copied || writes_ == Writes::on_flush; }
  bool differs(std::size_t row) const;
  void require_path() const;
  void settle();
  void mark_changed(std::size_t row);
  void mark_copied(std::size_t row);
  void write_changed_rows();

  View view_;
  Writes writes_;
  std::uint64_t offset_;
  /// Null if it is a shared mapping.
  const std::byte* given_;
  io::OpenFile file_;
  FileWatch watch_;
  io::FileMapping shared_;
  std::unique_ptr<io::FileMapping> private_;
  Rows in_file_;
  Rows rows_;
  TruncationGuard file_guard_;
  TruncationGuard rows_guard_;

  std::atomic<bool> behind_ = false;
  ForkSafeMutex<> turn_;
  /// Whether rows that were written directly cannot be told from another writer's.
  bool in_conflict_ = false;
  /// Guards the rest also against updates through another table.
  std::mutex mutex_;
  /// The rows that `flush` must write, as a set and as a list.
  std::vector<bool> is_changed_;
  std::vector<std::size_t> changed_;
  /// By block of the file: whether its pages may be private, and so blind to others' writes.
  std::vector<bool> is_copied_;
};

}  // namespace hotrow::python
