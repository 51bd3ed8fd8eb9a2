#include "hostsim/verify/checker.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "hostsim/verify/differences.hpp"
#include "hostsim/verify/graph.hpp"
#include "hostsim/verify/oracle.hpp"
#include "hostsim/verify/stage.hpp"
#include "hotrow/memory/copy.hpp"
#include "hotrow/memory/device.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow {
namespace {

/// Waits, and returns the text of the fault, if any.
std::string fault_of(Context& context, const Ticket* ticket = nullptr) {
  try {
    context.wait();
    if (ticket != nullptr) ticket->check();
  } catch (const DataError& error) {
    return error.what();
  }
  return {};
}

/// The rows and what lies between them.
std::vector<std::byte> read_back(ConstRows rows, Stream stream) {
  std::vector<std::byte> bytes(rows.extent());
  hotrow::copy(Span<const std::byte>{rows.data, bytes.size(), rows.space}, host_span(bytes),
               stream);
  return bytes;
}

/// All that a captured lookup has fixed.
auto shape_of(const Step& step, const Regions& regions,
              const std::vector<const std::byte*>& addresses) {
  return std::tuple(step.kind, step.table_ends, step.pooling, step.hotness, step.value_dtype,
                    step.output_dtype, step.ticket, regions, addresses);
}

/// The ticket that a step commits, if any.
Ticket* committed(const Step& step, std::optional<Ticket>& ticket) {
  if (step.ticket == TicketUse::dropped) ticket.reset();
  return ticket ? &*ticket : nullptr;
}

struct CapturedLookup {
  std::optional<Ticket> ticket;
  CapturedGraph graph;

  CapturedLookup(Stream stream, const std::function<void(std::optional<Ticket>&)>& enqueue)
      : graph(stream, [&] { enqueue(ticket); }) {}
};

/// A context of each engine.
struct Lane {
  OwnedStream stream;
  Context engine;
  Context reference;
  std::map<decltype(shape_of({}, {}, {})), CapturedLookup> graphs;

  Lane(const Table& table, const Table& reference_table)
      : engine(table.make_context(stream.get())), reference(reference_table.make_context()) {}
};

/// What the reference and the oracle made of a step.
struct Expected {
  Regions regions;
  std::string fault;
  std::optional<std::size_t> wrong_row;
};

}  // namespace

struct Checker::State {
  State(const Config& given, const TableOptions& options, const EngineWrapper& wrap)
      : table(given, options, wrap),
        config(table.config()),
        device(config.device_id),
        reference(given, {EngineKind::reference, reference_backing()}),
        oracle(config, reference.backing()),
        stage(table.engine() == EngineKind::gpu, options.allocator) {}

  std::vector<BackingTable> reference_backing() {
    std::vector<BackingTable> backing(table.backing().begin(), table.backing().end());
    const OwnedStream stream;
    for (BackingTable& each : backing) {
      if (!each.writable && each.rows.space != MemorySpace::device) continue;
      each.rows.data = copies.emplace_back(read_back(each.rows, stream.get())).data();
      each.rows.space = MemorySpace::host;
    }
    return backing;
  }

  Lane& lane(std::size_t index) {
    std::optional<Lane>& slot = lanes.at(index);
    return slot ? *slot : slot.emplace(table, reference);
  }

  /// Passes on what the oracle wrote behind the reference's back.
  void copy_tables_to_engine(const Lane& on) const {
    for (std::size_t index = 0; index < table.backing().size(); ++index) {
      if (!table.backing()[index].writable) continue;
      const ConstRows to = table.backing()[index].rows;
      hotrow::copy(host_span(reference.backing()[index].rows.data, to.extent()),
                   Span<std::byte>{const_cast<std::byte*>(to.data), to.extent(), to.space},
                   on.stream.get());
    }
    synchronize(on.stream.get());
  }

  Expected run_reference(const Step& step, Lane& on) {
    const bool from_table = step.kind == OperationKind::insert && !table.backing().empty();
    Expected expected{from_table ? stage.add(step, oracle.table_rows(step), table)
                                 : stage.add(step, step.values, table)};
    oracle.record(step);
    if (step.kind == OperationKind::refresh) copy_tables_to_engine(on);
    stage.call(on.reference, step, expected.regions, Side::reference);
    expected.fault = fault_of(on.reference);
    last = expected.regions;
    if (step.kind == OperationKind::find || step.kind == OperationKind::peek) {
      expected.wrong_row = oracle.first_wrong_row(step, result(Role::output), mask().data());
    }
    return expected;
  }

  bool is_captured(const Step& step, const Regions& regions) const {
    const auto is_reachable = [](const Region& region) {
      return region.count == 0 || region.space != MemorySpace::host;
    };
    return step.captured && is_lookup(step.kind) && !step.keys.empty() && config.modify_on_gpu &&
           std::ranges::all_of(regions, is_reachable);
  }

  Ticket start(const Step& step, const Regions& regions, Lane& on) {
    const Keys keys = stage.keys(step, regions, Side::engine);
    if (step.ticket != TicketUse::from_other_context) return on.engine.start(keys);
    return lane(&on == &lane(0) ? 1 : 0).engine.start(keys);
  }

  /// Returns the ticket that has the step's fault, if it is not the context's.
  const Ticket* run_engine(const Step& step, const Regions& regions, Lane& on,
                           std::optional<Ticket>& ticket) {
    const auto call = [&](std::optional<Ticket>& own) {
      stage.call(on.engine, step, regions, Side::engine, committed(step, own));
    };
    if (!is_captured(step, regions)) {
      call(ticket);
      return committed(step, ticket);
    }
    std::vector<const std::byte*> addresses;
    for (const Region& region : regions) addresses.push_back(stage.rows(region, Side::engine).data);
    const auto shape = shape_of(step, regions, addresses);
    CapturedLookup& captured =
        on.graphs
            .try_emplace(shape, on.stream.get(),
                         [&](std::optional<Ticket>& own) {
                           if (step.ticket != TicketUse::none)
                             own = on.engine.start(stage.keys(step, regions, Side::engine));
                           call(own);
                         })
            .first->second;
    captured.graph.launch(on.stream.get());
    return committed(step, captured.ticket);
  }

  /// Returns the index of the step at fault and what is wrong, or an empty text.
  std::pair<std::size_t, std::string> run(std::span<const Step> steps, Lane& on) {
    stage.clear();
    std::vector<Expected> expected;
    for (const Step& step : steps) expected.push_back(run_reference(step, on));

    stage.upload(on.stream.get());
    const auto has_ticket = [](const Step& step) { return step.ticket != TicketUse::none; };
    if (std::ranges::any_of(steps, has_ticket)) synchronize(on.stream.get());
    std::vector<std::optional<Ticket>> tickets(steps.size());
    for (std::size_t i = 0; i < steps.size(); ++i) {
      try {
        for (std::size_t later = i; later < steps.size(); ++later) {
          const Step& step = steps[later];
          if (has_ticket(step) && is_lookup(step.kind) && !tickets[later] &&
              later - i <= step.ticket_lead)
            tickets[later] = start(step, expected[later].regions, on);
        }
        const Ticket* ticket = run_engine(steps[i], expected[i].regions, on, tickets[i]);
        // When a fault surfaces depends on timing, so one that is due is collected at once.
        if (expected[i].fault.empty() && i + 1 < steps.size()) continue;
        const std::string fault = fault_of(on.engine, ticket);
        if (fault == expected[i].fault) continue;
        return {i, concat("fault '", fault, "', but the reference has '", expected[i].fault, "'")};
      } catch (const std::exception& error) {
        return {i, concat("the engine threw: ", error.what())};
      }
    }
    // The listing of a dropped ticket's keys may still be reading them.
    for (std::optional<Lane>& each : lanes) {
      if (each) synchronize(each->stream.get());
    }
    stage.download(on.stream.get());

    for (std::size_t i = 0; i < steps.size(); ++i) {
      const std::string text = stage.difference(steps[i], expected[i].regions);
      if (!text.empty()) return {i, text};
      if (const auto position = expected[i].wrong_row) {
        return {i, concat("key ", steps[i].key(*position), " at position ", *position,
                          ": both engines give a row that is not the last one written")};
      }
    }
    return {steps.size() - 1, difference_in_accounts(on)};
  }

  std::string difference_in_accounts(Lane& on) {
    std::string text = difference(table.status(), reference.status());
    if (!text.empty()) return text;
    text = difference(on.engine.counters(), on.reference.counters());
    if (!text.empty()) return "the context's counter " + text;
    if (journal_bytes == 0) return {};
    text = difference(table.read_journal(), reference.read_journal(), journal_bytes);
    return text.empty() ? text : "journal, " + text;
  }

  Step peek_at(const CacheImage& image) const {
    std::vector<ScoredRow> rows = resident_rows(image);
    // Pinned buffers need no copies on the GPU.
    Step peek{.kind = OperationKind::peek,
              .placement = {MemorySpace::pinned, MemorySpace::pinned, MemorySpace::pinned}};
    if (table.backing().size() > 1) {
      std::ranges::sort(rows, {}, &ScoredRow::id);
      peek.table_ends.resize(table.backing().size());
    }
    for (const ScoredRow& row : rows) {
      const TableKey key = table.key_of(row.id);
      peek.keys.push_back(key.key);
      for (std::size_t i = key.table; i < peek.table_ends.size(); ++i) ++peek.table_ends[i];
    }
    return peek;
  }

  std::string difference_in_contents() {
    Lane& on = lane(0);
    const CacheImage image = on.reference.image();
    std::string text = difference(on.engine.image(), image);
    if (!text.empty()) return text;
    const Step peek = peek_at(image);
    text = run({&peek, 1}, on).second;
    if (!text.empty()) return "peek at the resident rows: " + text;

    for (std::size_t index = 0; index < table.backing().size(); ++index) {
      if (!table.backing()[index].writable) continue;
      const ConstRows expected = reference.backing()[index].rows;
      ConstRows actual = table.backing()[index].rows;
      std::vector<std::byte> fetched;
      if (actual.space == MemorySpace::device) {
        fetched = read_back(actual, on.stream.get());
        actual.data = fetched.data();
      }
      if (const auto at = first_difference(actual.data, expected.data, actual.extent())) {
        return concat("backing table ", index, ", row ", *at / actual.stride, ", byte ",
                      *at % actual.stride, ": ", contrast(actual.data[*at], expected.data[*at]));
      }
    }
    return {};
  }

  std::optional<Mismatch> after_last_batch(const std::string& text) const {
    if (text.empty()) return std::nullopt;
    if (batches == 0) return Mismatch{0, "before the first batch: " + text};
    return Mismatch{batches - 1, concat("after batch ", batches - 1, " (", last_name, "): ", text)};
  }

  Rows result(Role role) { return stage.rows(region_of(last, role), Side::reference); }

  std::span<const std::uint64_t> mask() {
    const Rows words = result(Role::mask);
    return {reinterpret_cast<const std::uint64_t*>(words.data), words.count};
  }

  Table table;
  Config config;
  DeviceScope device;
  std::vector<std::vector<std::byte>> copies;
  Table reference;
  Oracle oracle;
  Stage stage;
  std::array<std::optional<Lane>, 2> lanes;

  std::size_t journal_bytes = 0;
  std::uint64_t batches = 0;
  std::string_view last_name;
  Regions last;
};

Checker::Checker(const Config& config, const TableOptions& options, const EngineWrapper& wrap)
    : state_(std::make_unique<State>(config, options, wrap)) {}

Checker::~Checker() = default;

std::optional<Mismatch> Checker::run(std::span<const Step> steps, std::size_t context) {
  if (steps.empty()) return std::nullopt;
  const auto [index, text] = state_->run(steps, state_->lane(context));
  const std::uint64_t batch = state_->batches + index;
  state_->batches += steps.size();
  state_->last_name = kOperationNames[static_cast<std::size_t>(steps[index].kind)];
  if (text.empty()) return std::nullopt;
  return Mismatch{batch, concat("batch ", batch, " (", state_->last_name, "): ", text)};
}

std::optional<Mismatch> Checker::check_resident_keys() {
  Lane& on = state_->lane(0);
  return state_->after_last_batch(
      difference(on.engine.image(ImageScope::resident), on.reference.image(ImageScope::resident)));
}

std::optional<Mismatch> Checker::check_contents() {
  return state_->after_last_batch(state_->difference_in_contents());
}

std::optional<Mismatch> Checker::restart_journal(std::size_t bytes, ImageScope scope) {
  Lane& on = state_->lane(0);
  state_->journal_bytes = bytes;
  if (bytes == 0) {
    on.engine.stop_journal();
    on.reference.stop_journal();
    return std::nullopt;
  }
  return state_->after_last_batch(difference(on.engine.start_journal(bytes, scope),
                                             on.reference.start_journal(SIZE_MAX, scope)));
}

ConstRows Checker::output() const { return state_->result(Role::output); }
std::span<const std::uint64_t> Checker::hit_mask() const { return state_->mask(); }
const Table& Checker::table() const { return state_->table; }
Context& Checker::context() { return state_->lane(0).engine; }

}  // namespace hotrow
