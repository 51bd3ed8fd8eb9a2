#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "hotrow/admin/recorder.hpp"
#include "hotrow/io/trace_file.hpp"
#include "live/fork.hpp"
#include "live/guarded.hpp"
#include "live/time.hpp"

namespace hotrow::admin {

/// Turns a journal into a trace file. `status` and `expect_image` are for any thread; the rest is
/// for one at a time.
class Recording {
 public:
  using FailureHandler = std::function<void(const std::string& error)>;

  Recording(const Table& table, const std::string& path, io::IfExists if_exists,
            FailureHandler on_failure);

  /// Gives the file its name.
  void begin(const CacheImage& start);
  /// Ends the recording where an operation is missing or cannot be written.
  void write(const JournalPage& page);
  /// Does nothing if the recording has ended.
  void end(std::string cause = {});

  /// The journal logs a `load_image` without its image, so that comes this way, beforehand.
  void expect_image(std::shared_ptr<const CacheImage> image);

  RecordingStatus status() const { return status_.copy(); }

 private:
  void write(const JournalEntry& entry);
  void checkpoint_if_due();

  std::optional<io::TraceWriter> writer_;
  std::unique_ptr<ForkHooks> closed_in_children_;
  Clock::time_point next_checkpoint_;
  FailureHandler on_failure_;
  std::uint64_t next_sequence_ = 0;
  Guarded<std::deque<std::shared_ptr<const CacheImage>>> images_;
  Guarded<RecordingStatus> status_;
};

}  // namespace hotrow::admin
