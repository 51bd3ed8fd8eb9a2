#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>

#include "hotrow/spec/error.hpp"
#include "hotrow/spec/row_format.hpp"
#include "hotrow/spec/span.hpp"

namespace hotrow {

/// A source is down, or holds something that is not a row. The table stays usable.
struct SourceError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// How a source tells a table of other writers. Any thread may call; no call waits for a lookup.
class ChangeListener {
 public:
  /// Called after the change, so that a later fetch gives the new rows.
  virtual void changed(std::span<const std::int64_t> keys) = 0;
  virtual void everything_changed() = 0;
  /// Any row may change unreported. The table drops all rows, and caches none until `on_track`.
  virtual void lost_track() = 0;
  virtual void on_track() = 0;

 protected:
  ~ChangeListener() = default;
};

/// The last tier of a table: a store of rows under int64 keys.
///
/// Several threads may call at once. No key is asked for twice in a call, row i is key i's, and
/// all memory is on the host. A call has finished when it returns, and throws in bounded time if it
/// cannot finish.
class RowSource {
 public:
  /// Its listener gets no call once it has been destroyed.
  struct Watch {
    virtual ~Watch() = default;

    /// For changes that no message announces, such as a row's expiry. Before each operation the
    /// table asks `is_due`, from any thread, and if so calls `poll`, from one thread at a time.
    virtual bool is_due() const { return false; }
    virtual void poll() {}
  };

  virtual ~RowSource() = default;

  /// Shown to operators, so it must hold no secret.
  virtual std::string description() const { return "a custom source"; }

  /// Called as a table is made. A source that knows the format of its rows throws if it is another,
  /// and returns a source that keeps checking it, which the table calls in place of this one.
  virtual std::shared_ptr<RowSource> for_table(std::size_t /*row_bytes*/, Dtype /*dtype*/) {
    return nullptr;
  }

  /// Skips the keys whose bit of `found` is set. Of the others, it writes the row and sets the bit
  /// of each that it has.
  virtual void fetch(std::span<const std::int64_t> keys, Rows rows, HitMask found) = 0;

  /// Creates or replaces rows, each as a whole.
  virtual void write(std::span<const std::int64_t> /*keys*/, ConstRows /*rows*/) {
    refuse(description(), " is read-only");
  }

  /// Adds float32 `sums` to rows of `dtype`, each atomically and at most once, and sets the bit in
  /// `found` of each key that it has.
  virtual void accumulate(std::span<const std::int64_t> /*keys*/, ConstRows /*sums*/,
                          Dtype /*dtype*/, HitMask /*found*/) {
    refuse(description(), " cannot add atomically, so update_accumulate is refused");
  }

  /// Reports every change from now on. A source that only its table writes has nothing to report.
  /// A child of fork() calls this again, and neither calls nor destroys its parent's Watch.
  virtual std::unique_ptr<Watch> watch(ChangeListener& /*listener*/) { return nullptr; }
};

inline void set_mask_bit(HitMask mask, std::size_t key) {
  mask[key / 64] |= std::uint64_t{1} << (key % 64);
}

}  // namespace hotrow
