#include "live/recording.hpp"

#include <filesystem>
#include <utility>

#include "hotrow/spec/error.hpp"
#include "live/tap.hpp"

namespace hotrow::admin {
namespace {

constexpr const char* kTooSlow = "the disk did not keep up with the traffic";
/// A process that is killed loses the operations since the last checkpoint.
constexpr Clock::duration kCheckpointPeriod = 200ms;

}  // namespace

Recording::Recording(const Table& table, const std::string& path, io::IfExists if_exists,
                     FailureHandler on_failure)
    : on_failure_(std::move(on_failure)) {
  require(!path.empty(), "the name of the file to write is empty");
  // The program may change its working folder.
  const std::string absolute = std::filesystem::absolute(path);
  io::TraceHeader header{.config = table.config(), .recorded = true};
  for (const BackingTable& backing : table.backing()) {
    header.tables.push_back({backing.name, backing.rows.count});
  }
  writer_.emplace(absolute, header, if_exists);
  closed_in_children_ = close_in_children(writer_->descriptor());
  *status_.lock() = {.path = absolute, .active = true};
}

void Recording::begin(const CacheImage& start) {
  writer_->write(start);
  checkpoint_if_due();
}

void Recording::checkpoint_if_due() {
  const Clock::time_point now = Clock::now();
  if (now < next_checkpoint_) return;
  next_checkpoint_ = now + kCheckpointPeriod;
  writer_->checkpoint();
  status_.lock()->file_bytes = writer_->bytes();
}

void Recording::expect_image(std::shared_ptr<const CacheImage> image) {
  images_.lock()->push_back(std::move(image));
}

void Recording::write(const JournalEntry& entry) {
  if (entry.sequence != next_sequence_++) throw std::runtime_error(kTooSlow);
  if (entry.kind != OperationKind::load_image) return writer_->write(entry);
  std::shared_ptr<const CacheImage> image;
  {
    const auto images = images_.lock();
    require(!images->empty(), "the program called load_image, whose contents are not logged");
    image = std::move(images->front());
    images->pop_front();
  }
  writer_->write(*image, entry.sequence);
}

void Recording::write(const JournalPage& page) {
  if (!writer_) return;
  try {
    for (const JournalEntry& entry : page.entries) {
      checkpoint_if_due();
      write(entry);
      const auto status = status_.lock();
      ++status->operations;
      status->keys += entry.ids.size();
      status->file_bytes = writer_->bytes();
    }
    checkpoint_if_due();
    if (page.next_sequence != next_sequence_) end(kTooSlow);
  } catch (const std::exception& error) {
    end(error.what());
  }
}

void Recording::end(std::string cause) {
  if (!writer_) return;
  RecordingStatus status = status_.copy();
  try {
    const io::TraceTotals totals = writer_->finish();
    status.operations = totals.records - 1;  // Less the start state.
    status.keys = totals.ids;
    status.file_bytes = writer_->bytes();
    if (cause.empty() && totals.cut_short) cause = "the disk is full";
    if (!cause.empty()) {
      status.error = concat("the recording ended early: ", cause, "; ", status.path,
                            " holds the first ", status.operations, " operations");
    }
  } catch (const std::exception& error) {
    status.error = concat("the recording was not kept: ", error.what());
  }
  closed_in_children_.reset();
  writer_.reset();
  images_.lock()->clear();
  status.active = false;
  *status_.lock() = status;
  if (!status.error.empty() && on_failure_) on_failure_(status.error);
}

Recorder::Recorder(const Table& table, const std::string& path, const RecordingOptions& options)
    : tap_(Tap::of(table)), recording_(tap_->start_recording(path, options, nullptr)) {}

Recorder::~Recorder() {
  if (tap_->is_in_home_process()) tap_->stop_recording(*recording_);
}

RecordingStatus Recorder::status() const {
  return tap_->is_in_home_process() ? recording_->status() : RecordingStatus{};
}

RecordingStatus Recorder::stop() {
  if (tap_->is_in_home_process()) tap_->stop_recording(*recording_);
  RecordingStatus ended = status();
  if (!ended.error.empty()) throw std::runtime_error(ended.error);
  return ended;
}

}  // namespace hotrow::admin
