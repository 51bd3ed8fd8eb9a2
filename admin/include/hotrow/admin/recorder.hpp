#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "hotrow/io/atomic_file.hpp"
#include "hotrow/table.hpp"

namespace hotrow::admin {

class Recording;
class Tap;

struct RecordingOptions {
  io::IfExists if_exists = io::IfExists::refuse;
  /// Device memory, 8 bytes a key, in which operations wait for the disk. 0 takes 256 MiB, or room
  /// for 16 batches of `max_batch` if that is more.
  std::size_t buffer_bytes = 0;
};

struct RecordingStatus {
  std::string path;
  bool active = false;
  std::uint64_t operations = 0;
  std::uint64_t keys = 0;
  std::uint64_t file_bytes = 0;
  /// Why it ended early, if it did.
  std::string error;
};

/// Writes the table's present state and then every operation, of any context or graph replay, to a
/// trace. It never delays them: if the disk is full or too slow, the trace ends at a whole batch.
/// A table has one recording at a time, with or without a Server.
///
/// The file is readable from the start, and lacks less than a second if the process is killed. In a
/// forked child the recorder is inactive, and leaves the parent's file alone.
class Recorder {
 public:
  Recorder(const Table& table, const std::string& path, const RecordingOptions& options = {});
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  /// Stops, and keeps the file.
  ~Recorder();

  RecordingStatus status() const;

  /// Adds the operations that have finished and closes the file. Throws std::runtime_error
  /// if the recording had ended early.
  RecordingStatus stop();

 private:
  std::shared_ptr<Tap> tap_;
  std::shared_ptr<Recording> recording_;
};

}  // namespace hotrow::admin
