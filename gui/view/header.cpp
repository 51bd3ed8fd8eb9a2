#include "gui/view/panels.hpp"
#include "hotrow/spec/printable.hpp"

namespace hotrow::gui {
namespace {

constexpr double kSpans[] = {60, 300, 3600, kHistorySeconds};
constexpr float kSpanButtonWidth = 3.4F;

void draw_cache_chooser(Model& model) {
  ImGui::SameLine(0, em(1));
  ImGui::SetNextItemWidth(em(10));
  // ImGui would cut a preview at "##", so the name is drawn over an empty one.
  const ImVec2 padding = ImGui::GetStyle().FramePadding;
  const ImVec2 corner = ImGui::GetCursorScreenPos();
  const ImVec4 clip{corner.x, corner.y, corner.x + em(10) - ImGui::GetFrameHeight(),
                    corner.y + ImGui::GetFrameHeight()};
  ImDrawList* const canvas = ImGui::GetWindowDrawList();
  const bool is_open = ImGui::BeginCombo("##cache", nullptr);
  canvas->AddText(nullptr, 0, {corner.x + padding.x, corner.y + padding.y},
                  ImGui::GetColorU32(kText), printable(model.cache_name()).c_str(), nullptr, 0,
                  &clip);
  if (!is_open) return;
  for (const std::string& name : model.cache_names()) {
    ImGui::PushID(&name);
    if (ImGui::Selectable("##choice", name == model.cache_name())) model.choose_cache(name);
    ImGui::SameLine(0, 0);
    text(printable(name));
    ImGui::PopID();
  }
  ImGui::EndCombo();
}

void draw_identity(Model& model) {
  ImGui::SameLine(0, em(1.2F));
  dot(model.connected() ? kGood : kBad);
  text(model.address(), kMuted);
  tooltip(model.connected() ? "Connected to this address." : "Not connected to this address.");
  if (const auto& stats = model.cache().stats) {
    ImGui::SameLine(0, em(1.2F));
    text(stats->engine + " engine  ·  " + as_size(stats->cache_bytes) + "  ·  " +
             as_count(stats->capacity) + " rows of " + as_size(stats->row_bytes),
         kMuted);
  }
}

void draw_span_chooser(Timeline& timeline) {
  const float width = std::size(kSpans) * (em(kSpanButtonWidth) + em(0.25F)) - em(0.25F);
  ImGui::SameLine(0, em(1));
  const float room = ImGui::GetContentRegionAvail().x - width;
  room < 0 ? ImGui::NewLine() : ImGui::SetCursorPosX(ImGui::GetCursorPosX() + room);
  for (const double seconds : kSpans) {
    if (seconds != kSpans[0]) ImGui::SameLine(0, em(0.25F));
    const ImVec4* lit = seconds == timeline.seconds ? &kLive : nullptr;
    if (button(as_duration(seconds).c_str(), true, em(kSpanButtonWidth), lit)) {
      timeline.seconds = seconds;
    }
    tooltip("How much of the past the plots show.");
  }
}

void draw_alarm(const Model& model) {
  ImGui::PushStyleColor(ImGuiCol_ChildBg, faded(kBad, 0.16F));
  ImGui::BeginChild("alarm", {},
                    ImGuiChildFlags_AutoResizeY | ImGuiChildFlags_AlwaysUseWindowPadding);
  {
    const Type type(Type::title);
    text("Not connected", kBad);
    name_control("Not connected");
  }
  ImGui::SameLine(0, em(1));
  paragraph(model.failure() + ". Trying again twice a second.", kText);
  ImGui::EndChild();
  ImGui::PopStyleColor();
}

}  // namespace

void draw_header(Model& model, Timeline& timeline) {
  ImGui::AlignTextToFramePadding();
  {
    const Type type(Type::title);
    text(" hotrow");
  }
  if (model.cache_names().size() > 1) draw_cache_chooser(model);
  draw_identity(model);
  draw_span_chooser(timeline);
  if (!model.failure().empty()) draw_alarm(model);
  ImGui::SetCursorPosY(ImGui::GetCursorPosY() + em(0.25F));
}

}  // namespace hotrow::gui
