#include "gui/view/panels.hpp"
#include "hotrow/spec/printable.hpp"

namespace hotrow::gui {

void draw_hot_keys(Model& model) {
  const CacheState& cache = model.cache();
  heading("Hottest keys",
          "By their share of a sample of the recent lookups. Click one to look it up.");
  if (cache.hot_keys.empty() || !cache.stats) return paragraph("Waiting for traffic.");
  if (!begin_list({"Key", "Traffic", "Cached"}, 4.6F)) return;
  for (const HotKey& hot : cache.hot_keys) {
    const std::string name =
        (cache.stats->tables.size() > 1 ? hot.table + ':' : "") + std::to_string(hot.key);
    ImGui::TableNextColumn();
    text(printable(name));
    if (ImGui::IsItemClicked()) model.type(admin::join_words({{"lookup", name}}));
    share_cell(hot.share, hot.share / cache.hot_keys[0].share);
    ImGui::TableNextColumn();
    right_aligned(hot.resident ? "yes" : "no", hot.resident ? kMuted : kBad);
  }
  ImGui::EndTable();
}

}  // namespace hotrow::gui
