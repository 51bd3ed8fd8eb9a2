#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "gui/view/panels.hpp"

namespace hotrow::gui {
namespace {

constexpr const char* kKindSetting = "heuristic.kind";
constexpr const char* kGates = "always threshold fsm statistical";

struct Kind {
  const char* name;
  const char* help;
};

struct Parameter {
  const char* setting;
  const char* label;
  /// The kinds that use it; null for all.
  const char* kinds;
  float least;
  float most;
  int decimals;
  bool logarithmic;
  /// The word that the slider's left end shows, and the one that it sets.
  const char* least_shown;
  const char* least_word;
  const char* help;
};

// clang-format off
constexpr Kind kKinds[] = {
    {"adaptive", "A missed key replaces its set's weakest row if it has been used more."},
    {"always", "Every missed key is admitted."},
    {"never", "The contents stay as they are."},
    {"threshold", "Admits a batch's misses by chance: often below a hit rate, seldom above."},
    {"fsm", "Admits a batch's misses when the hit rate has moved since the last time."},
    {"statistical", "Admits for a while after the hit rate has left its usual range."},
};

constexpr Parameter kParameters[] = {
    {"heuristic.half_life", "Half-life", "adaptive", 0, 200, 1, true, "auto", "auto",
     "Lookups, in cache capacities, after which a use counts half. Auto follows the traffic."},
    {"heuristic.margin", "Margin", "adaptive", 0, 64, 0, false, nullptr, nullptr,
     "Points by which a missed key must beat the weakest row. 16 is twice the uses."},
    {"heuristic.max_admissions", "Admission cap", "adaptive", 0, 1e6, 0, true, "none", "0",
     "The most keys that one batch may admit."},
    {"heuristic.max_rest", "Longest rest", "adaptive", 0, 1000, 0, true, "none", "0",
     "Lookups in a row that keep no score while hardly any key misses, which is faster."},
    {"heuristic.threshold", "Threshold", "threshold fsm", 0, 1, 2, false, nullptr, nullptr,
     "threshold: the hit rate from which inserts become rare. fsm: the move that triggers one."},
    {"heuristic.window", "Window", "statistical", 2, 64, 0, false, nullptr, nullptr,
     "Batches whose hit rates give the mean and the deviation."},
    {"heuristic.inserts", "Inserts", "statistical", 1, 1000, 0, true, nullptr, nullptr,
     "Batches that are admitted in a row."},
    {"heuristic.outliers", "Outliers", "statistical", 1, 20, 0, false, nullptr, nullptr,
     "Unusual batches in a row that start the inserts again."},
    {"heuristic.k", "Deviations", "statistical", 0, 10, 1, false, nullptr, nullptr,
     "How far from the mean a batch counts as unusual."},
    {"heuristic.min_insert_interval", "Least interval", kGates, 0, 1000, 0, true, "none", "0",
     "Batches that must pass between two inserts."},
    {"heuristic.min_insert_size", "Least misses", kGates, 0, 1e7, 0, true, "none", "0",
     "Missed keys that must pass between two inserts."},
    {"host_threads", "Host threads", nullptr, -1, 64, 0, false, "auto", "auto",
     "Threads that gather missed rows for the GPU. They change the speed, never the hit rate."},
};
// clang-format on

std::string with_decimals(double number, int decimals, const char* format = "%.*f") {
  char word[32];
  std::snprintf(word, sizeof word, format, decimals, number);
  return word;
}

/// Ctrl-click lets one type a value.
bool slider(const char* label, const char* help, bool edited, float& value, float least, float most,
            const std::string& format, bool logarithmic) {
  ImGui::AlignTextToFramePadding();
  text(label, edited ? kCandidate : kMuted);
  tooltip(help);
  ImGui::SameLine(em(7.6F));
  ImGui::SetNextItemWidth(-1);
  ImGui::PushID(label);
  for (const ImGuiCol part : {ImGuiCol_SliderGrab, ImGuiCol_SliderGrabActive}) {
    ImGui::PushStyleColor(part, faded(edited ? kCandidate : kLive, 0.5F));
  }
  const bool moved = ImGui::SliderFloat("##value", &value, least, most, format.c_str(),
                                        logarithmic ? ImGuiSliderFlags_Logarithmic : 0);
  ImGui::PopStyleColor(2);
  ImGui::PopID();
  name_control(label);
  if (!ImGui::IsItemActive()) tooltip(help);
  return moved;
}

void draw_parameter(Draft& draft, const Parameter& parameter) {
  const std::string word = draft.value(parameter.setting);
  float value = word == "auto" ? parameter.least : std::strtof(word.c_str(), nullptr);
  const bool is_named = parameter.least_shown != nullptr && value == parameter.least;
  // The slider takes its precision from the format, even from a part that it hides.
  const std::string format = (is_named ? parameter.least_shown + std::string("##") : "") + "%." +
                             std::to_string(parameter.decimals) + 'f';
  if (!slider(parameter.label, parameter.help, draft.is_edited(parameter.setting), value,
              parameter.least, parameter.most, format, parameter.logarithmic)) {
    return;
  }
  draft.edit(parameter.setting, parameter.least_word != nullptr && value <= parameter.least
                                    ? parameter.least_word
                                    : with_decimals(value + 0.0F, parameter.decimals));
}

void draw_kinds(Draft& draft) {
  const float width = (ImGui::GetContentRegionAvail().x - 2 * em(0.375F)) / 3;
  for (const Kind& kind : kKinds) {
    if ((&kind - kKinds) % 3 != 0) ImGui::SameLine(0, em(0.375F));
    const ImVec4* lit = draft.live_value(kKindSetting) == kind.name ? &kLive
                        : draft.value(kKindSetting) == kind.name    ? &kCandidate
                                                                    : nullptr;
    if (button(kind.name, true, width, lit)) draft.edit(kKindSetting, kind.name);
    tooltip(kind.help);
  }
}

void draw_size(Draft& draft) {
  auto factor = static_cast<float>(draft.size_factor);
  if (slider("Cache size", "A size can be tried here, but only a restart changes it.",
             draft.size_factor != 1, factor, 0.125F, 8, "× %.2f", true)) {
    draft.size_factor = std::abs(factor - 1) < 0.06F ? 1 : factor;
  }
}

void draw_verdict(const Trial& trial) {
  const double gain = trial.candidate.hit_rate - trial.present.hit_rate;
  const double more_misses = -gain / (1 - trial.present.hit_rate);
  const Type type(Type::small);
  if (std::isnan(gain)) return text("Waiting for traffic.", kMuted);
  name_control("Verdict");
  text(with_decimals(gain * 100, 1, "%+.*f") + " points" +
           (std::isfinite(more_misses)
                ? ", " + with_decimals(more_misses * 100, 0, "%+.*f") + "% misses"
                : ""),
       std::abs(gain) < 0.001 ? kMuted
       : gain > 0             ? kGood
                              : kBad);
  ImGui::SameLine();
  right_aligned(trial.candidate.settled ? "from " + as_percent(trial.sample_share) + " of keys"
                                        : "warming up",
                kMuted);
}

/// Its height is fixed, so that the buttons below stay under the mouse.
void draw_comparison(const CacheState& cache) {
  ImGui::PushStyleColor(ImGuiCol_ChildBg, kBackground);
  ImGui::BeginChild("comparison", {0, em(4.1F)}, ImGuiChildFlags_AlwaysUseWindowPadding,
                    ImGuiWindowFlags_NoScrollbar);
  if (cache.trial) {
    figure(as_percent(cache.trial->present.hit_rate), kLive, "as it is");
    ImGui::SameLine(ImGui::GetWindowWidth() / 2);
    figure(as_percent(cache.trial->candidate.hit_rate), kCandidate, "candidate");
    draw_verdict(*cache.trial);
  } else {
    const Type type(Type::small);
    cache.trial_error.empty()
        ? paragraph(
              "Choose a heuristic or move a slider. A shadow cache then tries it on the live "
              "keys, and nothing changes until you apply it.")
        : paragraph(cache.trial_error, kBad);
  }
  ImGui::EndChild();
  ImGui::PopStyleColor();
}

void draw_actions(Model& model) {
  CacheState& cache = model.cache();
  const float width = (ImGui::GetContentRegionAvail().x - 2 * em(0.375F)) / 3;
  const bool edited = !cache.draft.words_to_set().empty();
  if (button("Apply", edited, width, edited ? &kCandidate : nullptr)) model.apply_draft();
  tooltip("Sets all edits at once, between two batches.");
  ImGui::SameLine(0, em(0.375F));
  if (button("Discard", edited || cache.draft.size_factor != 1, width)) cache.draft.discard();
  tooltip("Forgets the edits.");
  ImGui::SameLine(0, em(0.375F));
  if (button("Undo", cache.stats && cache.stats->undo_steps > 0, width)) model.command({"undo"});
  tooltip("Takes back the last applied change, from whichever client.");
}

}  // namespace

void draw_tuning(Model& model) {
  CacheState& cache = model.cache();
  heading("Tuning", "Blue is live and amber is only tried. Ctrl-click a slider to type a value.",
          cache.stats ? "half-life in force: " + as_count(cache.stats->half_life) : "");
  draw_kinds(cache.draft);
  const std::string kind = cache.draft.value(kKindSetting);
  for (const Parameter& parameter : kParameters) {
    const bool is_used = parameter.kinds == nullptr ||
                         std::string_view(parameter.kinds).find(kind) != std::string_view::npos;
    if (!kind.empty() && (is_used || cache.draft.is_edited(parameter.setting))) {
      draw_parameter(cache.draft, parameter);
    }
  }
  draw_size(cache.draft);
  draw_comparison(cache);
  draw_actions(model);
}

}  // namespace hotrow::gui
