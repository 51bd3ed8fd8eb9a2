#include "gui/model/model.hpp"

#include <algorithm>
#include <cctype>

#include "gui/model/units.hpp"
#include "hotrow/spec/printable.hpp"

namespace hotrow::gui {
namespace {

constexpr double kPulseSeconds = 0.5;
constexpr double kSurveySeconds = 1;
constexpr double kMapSeconds = 5;
/// Figures go on changing for this long after the traffic has stopped.
constexpr double kAfterglowSeconds = 3;
constexpr std::chrono::seconds kSilence{5};
constexpr std::chrono::minutes kLongestCommand{2};
constexpr std::size_t kConsoleLines = 500;

using Kind = ConsoleLine::Kind;

/// Its replies would be taken for those of later commands.
bool is_watch(const std::vector<std::string>& words) {
  const std::size_t first = !words.empty() && words[0].starts_with('@') ? 1 : 0;
  return first < words.size() && std::ranges::equal(
                                     words[first], std::string_view("watch"), {},
                                     [](unsigned char letter) { return std::tolower(letter); });
}

}  // namespace

Model::Model(const admin::Address& address, std::string cache, const std::function<void()>& wake)
    : address_(printable(address.name())),
      cache_name_(std::move(cache)),
      quick_(address, kSilence, wake),
      slow_(address, kLongestCommand, wake) {}

bool Model::update(double now, bool visible) {
  now_ = now;
  quick_.deliver();
  slow_.deliver();
  if (now >= next_pulse_) {
    next_pulse_ = now + kPulseSeconds;
    if (!quick_.busy()) pulse();
  }
  if (visible && connected_ && !slow_.busy()) {
    try_draft();
    if (now < active_at_ + kAfterglowSeconds) survey();
  }
  return std::exchange(changed_, false);
}

std::string Model::addressed(const std::string& line) const {
  return line.starts_with('@') ? line : admin::join_words({{'@' + cache_name_}}) + ' ' + line;
}

void Model::ask(Lane& lane, const std::string& line, Reader on_reply, Reader on_error) {
  lane.send(line, [this, cache = cache_name_, on_reply = std::move(on_reply),
                   on_error = std::move(on_error)](const Lane::Outcome& outcome) {
    if (cache != cache_name_) return;
    std::string error = printable(outcome.failure);
    try {
      if (error.empty()) error = error_in(outcome.reply);
      if (error.empty() && on_reply) on_reply(outcome.reply);
    } catch (const std::exception&) {
      error = address_ + " does not answer as a hotrow server of this version does";
    }
    if (!error.empty() && on_error) on_error(error);
  });
}

void Model::lose_connection(const std::string& cause) {
  changed_ = changed_ || connected_ || cause != failure_;
  connected_ = false;
  failure_ = cause;
  tried_.clear();
  cache_.trial.reset();
  cache_.history.interrupt();
}

void Model::pulse() {
  const Reader lose = [this](const std::string& error) { lose_connection(error); };
  const auto ask_for_stats = [this, lose] {
    ask(
        quick_, addressed("stats"),
        [this](const std::string& reply) { take_stats(read_stats(reply)); }, lose);
  };
  if (connected_) return ask_for_stats();
  ask(
      quick_, "caches",
      [this, ask_for_stats](const std::string& reply) {
        cache_names_ = read_cache_names(reply);
        if (cache_name_.empty()) cache_name_ = cache_names_.at(0);
        ask_for_stats();
      },
      lose);
}

void Model::take_stats(Stats stats) {
  const bool is_first = !std::exchange(connected_, true);
  const Stats before = cache_.stats.value_or(Stats{});
  if (is_first) {
    failure_.clear();
    // Finds out whether the slow lane's connection has been lost too, before a button does.
    ask(slow_, "caches", nullptr, nullptr);
  }
  if (stats.changes < last_change_) last_change_ = 0;  // It is another server.
  if (is_first || stats.changes != before.changes) {
    read_changes_and_settings(!is_first);
    active_at_ = now_;
    next_map_ = 0;
  }
  if (stats.totals.keys != before.totals.keys || stats.resident_rows != before.resident_rows ||
      stats.recording != before.recording) {
    active_at_ = now_;
  }
  changed_ = changed_ || now_ < active_at_ + kAfterglowSeconds;
  cache_.history.add(now_, stats, cache_.trial ? cache_.trial->candidate.hit_rate : NAN);
  cache_.stats = std::move(stats);
}

void Model::read_changes_and_settings(bool mark_them) {
  const auto take_changes = [this, mark_them](const std::string& reply) {
    for (const Change& change : read_changes(reply)) {
      last_change_ = change.number;
      print(Kind::change, as_time_of_day(change.unix_seconds) + "   " + change.text);
      if (mark_them && change.affects_cache) cache_.history.mark({now_, change.text});
    }
  };
  const auto take_settings = [this](const std::string& reply) {
    cache_.draft.update_live(read_settings(reply));
    if (!tried_.empty()) tried_ = "(with other settings)";
    changed_ = true;
  };
  ask(quick_, addressed("log " + std::to_string(last_change_)), take_changes, nullptr);
  ask(quick_, addressed("get heuristic"), take_settings, nullptr);
  ask(quick_, addressed("get host_threads"), take_settings, nullptr);
}

void Model::survey() {
  // Their replies are drawn with the next pulse, so that there is one frame for all.
  if (now_ >= next_survey_) {
    next_survey_ = now_ + kSurveySeconds;
    ask(
        slow_, addressed("top 50"),
        [this](const std::string& reply) { cache_.hot_keys = read_hot_keys(reply); }, nullptr);
    ask(
        slow_, addressed("curve --no-wait"),
        [this](const std::string& reply) { cache_.curve = read_curve(reply); }, nullptr);
  }
  if (now_ >= next_map_) {
    next_map_ = now_ + kMapSeconds;
    ask(
        slow_, addressed("occupancy"),
        [this](const std::string& reply) { cache_.occupancy = read_occupancy(reply); }, nullptr);
  }
}

void Model::try_draft() {
  const std::string wanted = admin::join_words(cache_.draft.words_to_try(cache_.stats->capacity));
  const bool is_new = wanted != tried_;
  if (is_new) {
    cache_.trial.reset();
    cache_.trial_error.clear();
    changed_ = changed_ || wanted.empty();
  }
  if (now_ < next_trial_ || (!is_new && (wanted.empty() || !cache_.trial_error.empty()))) return;
  next_trial_ = now_ + kPulseSeconds / 2;
  tried_ = wanted;
  if (wanted.empty()) return ask(slow_, addressed("try stop"), nullptr, nullptr);
  ask(
      slow_, addressed("try " + (is_new ? wanted : "") + " --no-wait"),
      [this, is_new](const std::string& reply) {
        cache_.trial = read_trial(reply);
        changed_ = changed_ || is_new;
      },
      [this, is_new](const std::string& error) {
        // Otherwise another client has stopped the trial, and it starts again.
        is_new ? void(cache_.trial_error = error) : tried_.clear();
        changed_ = true;
      });
}

void Model::choose_cache(const std::string& name) {
  if (name == cache_name_) return;
  cache_name_ = name;
  cache_ = {};
  last_change_ = 0;
  lose_connection("");
  next_pulse_ = now_;
}

void Model::command(const std::vector<std::string>& words) {
  refusal_.clear();
  ask(
      slow_, addressed(admin::join_words(words)),
      [this](const std::string&) { next_pulse_ = now_; },
      [this](const std::string& error) { print(Kind::error, refusal_ = error); });
}

void Model::apply_draft() {
  std::vector<std::string> words = cache_.draft.words_to_set();
  words.insert(words.begin(), "set");
  command(words);
}

void Model::type(const std::string& line) {
  refusal_.clear();
  print(Kind::command, printable(line));
  try {
    const std::vector<std::string> words = admin::split_words(line);
    if (is_watch(words)) return print(Kind::error, "the plots are this window's watch; try stats");
    ask(
        slow_, addressed(admin::join_words(words)),
        [this](const std::string& reply) { print(Kind::reply, describe(reply)); },
        [this](const std::string& error) { print(Kind::error, error); });
  } catch (const std::invalid_argument& error) {
    print(Kind::error, error.what());
  }
}

void Model::print(Kind kind, const std::string& text) {
  console_.push_back({kind, text});
  if (console_.size() > kConsoleLines) console_.pop_front();
  changed_ = true;
}

}  // namespace hotrow::gui
