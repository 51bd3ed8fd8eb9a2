#include "commands/cache.hpp"

#include <algorithm>
#include <utility>

#include "hotrow/spec/error.hpp"
#include "hotrow/spec/printable.hpp"

namespace hotrow::admin {
namespace {

constexpr std::size_t kChangesKept = 256;
constexpr std::size_t kUndoSteps = 100;
constexpr std::size_t kMappedSets = 128;

Occupancy occupancy_of(const CacheImage& image) {
  Occupancy result{.sets_by_rows = std::vector<std::size_t>(kWays + 1),
                   .set_stride = (image.resident.size() - 1) / kMappedSets + 1};
  const int now = static_cast<int>(image.policy.clock);
  for (std::size_t set = 0; set < image.resident.size(); ++set) {
    const Ways& ways = image.resident[set];
    ++result.sets_by_rows[kWays - std::ranges::count(ways.tags.of, 0)];
    if (set % result.set_stride != 0) continue;
    std::vector<int>& scores = result.scores.emplace_back();
    for (std::uint32_t way = 0; way < kWays; ++way) {
      if (ways.tags.of[way] != 0) scores.push_back(score_of(ways.stamps.of[way], now));
    }
    std::ranges::sort(scores, std::greater{});
  }
  return result;
}

}  // namespace

Cache::Cache(const NamedTable& table, Logger logger)
    : name_(table.name),
      logger_(std::move(logger)),
      tap_(Tap::of(table.table)),
      known_settings_(Settings::of(table.table.config())) {
  stats_.lock()->baseline.status.tables.resize(table.table.backing().size());
  tap_->start_sampling();
}

Cache::~Cache() {
  if (own_recording_) tap_->stop_recording(*own_recording_);
}

Cache::Reading Cache::status() {
  const auto stats = stats_.lock();
  const Baseline& latest = stats->latest.get([&] { return Baseline{table().status()}; });
  return {latest.status, latest.time, stats->baseline};
}

void Cache::reset_stats() {
  {
    const auto stats = stats_.lock();
    stats->baseline = {table().status()};
    stats->latest.forget();
  }
  tap_->sample()->reset();
  hottest_.forget();
}

std::string Cache::apply(const Settings& wanted, const std::string& verb) {
  const Settings before = known_settings_;
  if (wanted == before) return {};
  if (wanted.host_threads != before.host_threads) table().set_host_threads(wanted.host_threads);
  try {
    if (wanted.heuristic != before.heuristic) {
      const auto context = tap_->context();
      context->set_heuristic(wanted.heuristic);
      context->wait();
    }
  } catch (...) {
    table().set_host_threads(before.host_threads);
    throw;
  }
  known_settings_ = wanted;
  std::string difference = describe_difference(before, wanted);
  note(verb + ' ' + difference, true);
  return difference;
}

std::string Cache::change_settings(const std::function<Settings(const Config&)>& edit) {
  const std::scoped_lock lock(settings_mutex_);
  notice_settings_locked();
  const Settings before = known_settings_;
  std::string difference = apply(edit(table().config()), "set");
  if (!difference.empty()) undo_stack_.push_back(before);
  if (undo_stack_.size() > kUndoSteps) undo_stack_.pop_front();
  undo_steps_ = undo_stack_.size();
  return difference;
}

std::string Cache::undo() {
  const std::scoped_lock lock(settings_mutex_);
  require(!undo_stack_.empty(), "there is no setting to undo");
  notice_settings_locked();
  std::string difference = apply(undo_stack_.back(), "undo");
  undo_stack_.pop_back();
  undo_steps_ = undo_stack_.size();
  return difference;
}

std::size_t Cache::notice_settings() {
  const std::unique_lock lock(settings_mutex_, std::try_to_lock);
  if (lock.owns_lock()) notice_settings_locked();
  return undo_steps_;
}

void Cache::notice_settings_locked() {
  const Settings present = Settings::of(table().config());
  const Settings before = std::exchange(known_settings_, present);
  if (present != before) note("the program set " + describe_difference(before, present), true);
}

void Cache::note(const std::string& text, bool affects_cache) {
  stats_.lock()->latest.forget();
  const auto changes = changes_.lock();
  const double now = seconds_of(std::chrono::system_clock::now().time_since_epoch());
  changes->push_back({changes->empty() ? 1 : changes->back().number + 1, now, affects_cache, text});
  if (changes->size() > kChangesKept) changes->pop_front();
  if (logger_) logger_(printable(name_ + ": " + text));
}

std::vector<Change> Cache::changes(std::uint64_t after) {
  const auto changes = changes_.lock();
  return {std::ranges::upper_bound(*changes, after, {}, &Change::number), changes->end()};
}

std::uint64_t Cache::change_count() {
  const auto changes = changes_.lock();
  return changes->empty() ? 0 : changes->back().number;
}

RecordingStatus Cache::start_recording(const std::string& path, io::IfExists if_exists) {
  own_recording_ = tap_->start_recording(path, {.if_exists = if_exists},
                                         [this](const std::string& error) { note(error, false); });
  return own_recording_->status();
}

RecordingStatus Cache::stop_recording() {
  const std::shared_ptr<Recording> recording = tap_->recording();
  require(recording && recording != closed_recording_, "no recording is running");
  closed_recording_ = recording;
  tap_->stop_recording(*recording);
  return recording->status();
}

const std::vector<HotRow>& Cache::hottest() {
  return hottest_.get([&] {
    std::vector<RowId> ids = tap_->sample()->recent_ids();
    return hottest_of(std::move(ids), kMaxHottest);
  });
}

const Occupancy& Cache::occupancy() {
  const std::uint64_t changes = change_count();
  if (std::exchange(occupancy_as_of_, changes) != changes) occupancy_.forget();
  return occupancy_.get([&] { return occupancy_of(tap_->context()->image(ImageScope::resident)); });
}

}  // namespace hotrow::admin
