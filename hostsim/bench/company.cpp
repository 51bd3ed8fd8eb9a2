#include "hostsim/bench/cases.hpp"
#include "hostsim/bench/visitors.hpp"

namespace hotrow::bench {
namespace {

std::vector<Habit> habits_of(Company company) {
  using namespace std::chrono_literals;
  if (company == Company::server) return {};
  if (company == Company::dashboard) return dashboard_habits();
  std::vector<Habit> habits(32, {{"stats"}, 100ms});
  habits.resize(48, {{"watch 0.05"}, 1h});  // These stop reading.
  habits.resize(64, {{"\x01\xff }]] " + std::string(200, '\xc3')}, 20ms});
  return habits;
}

}  // namespace

Result time_in_company(Rig& rig, Company company) {
  const Layout layout = rig.steady_layout();
  Subject subject(rig, layout);
  const std::size_t first = subject.start_warm();
  const KeyBatches keys(layout.workload, rig.scale().batches, rig.scale().batches, rig.settings());
  std::optional<Visitors> visitors;
  if (company != Company::none) visitors.emplace(subject.table(), habits_of(company));
  subject.play(first, rig.scale().batches);
  const Result result = subject.time_lookups(keys, [&] { subject.look_up(keys); });
  if (visitors) visitors->finish();
  return result;
}

}  // namespace hotrow::bench
