#include "reference/engine.hpp"

#include <chrono>
#include <mutex>
#include <utility>

#include "reference/model.hpp"

namespace hotrow::reference {
namespace {

class Journal {
 public:
  explicit Journal(std::size_t bytes = 0) : bytes_(bytes) {}

  void log(JournalEntry entry) {
    constexpr std::size_t kEntryBytes = 128;
    if (bytes_ == 0) return;
    entry.sequence = page_.next_sequence++;
    const std::size_t bytes = kEntryBytes + 8 * (entry.ids.size() + entry.offsets.size());
    if (bytes > bytes_ - used_bytes_) return;
    used_bytes_ += bytes;
    page_.entries.push_back(std::move(entry));
  }

  JournalPage read() {
    used_bytes_ = 0;
    return {std::exchange(page_.entries, {}), page_.next_sequence};
  }

 private:
  std::size_t bytes_;
  std::size_t used_bytes_ = 0;
  JournalPage page_;
};

/// What the contexts share, under one mutex.
struct State {
  const EngineSetup& setup;
  Model model;
  Counters counters;
  Journal journal{};
  mutable std::mutex mutex;
};

class ReferenceContext final : public EngineContext {
 public:
  explicit ReferenceContext(State& state) : state_(state) {}

  void lookup(const Lookup& lookup) override {
    JournalEntry entry{.kind = lookup.kind, .hotness = lookup.pooling.hotness};
    const Indices& offsets = lookup.pooling.offsets;
    for (std::size_t i = 0; i < offsets.size; ++i) entry.offsets.push_back(offsets[i]);
    run(std::move(entry), lookup.keys, [&] { return state_.model.lookup(lookup); });
  }

  void write(const Write& write) override {
    run({.kind = write.kind, .follow_heuristic = write.options.follow_heuristic}, write.keys,
        [&] { return state_.model.write(write); });
  }

  void clear() override {
    run({.kind = OperationKind::clear}, {}, [&] {
      Policy& policy = state_.model.policy();
      policy = Policy(state_.setup.geometry, policy.image(ImageScope::nothing).heuristic);
      return Outcome{};
    });
  }

  void set_heuristic(const Heuristic& heuristic) override {
    run({.kind = OperationKind::set_heuristic, .heuristic = heuristic}, {}, [&] {
      state_.model.policy().set_heuristic(heuristic);
      return Outcome{};
    });
  }

  void load_image(const CacheImage& image, ConstRows slot_rows) override {
    run({.kind = OperationKind::load_image}, {}, [&] {
      state_.model.load_image(image, slot_rows);
      return Outcome{};
    });
  }

  void refresh() override {
    run({.kind = OperationKind::refresh}, {}, [&] {
      state_.model.refresh();
      return Outcome{};
    });
  }

  CacheImage image(ImageScope scope) override {
    const std::scoped_lock lock(state_.mutex);
    return state_.model.policy().image(scope);
  }

  CacheImage restart_journal(std::size_t bytes, ImageScope scope) override {
    const std::scoped_lock lock(state_.mutex);
    state_.journal = Journal(bytes);
    return state_.model.policy().image(scope);
  }

  Counters counters() const override {
    const std::scoped_lock lock(state_.mutex);
    return counters_;
  }

  Fault take_fault() override { return std::exchange(fault_, {}); }

 private:
  template <class Operation>
  void run(JournalEntry entry, const Keys& keys, Operation operation) {
    const std::scoped_lock lock(state_.mutex);
    const auto start = std::chrono::steady_clock::now();
    Outcome outcome = operation();
    if (!is_journaled(entry.kind)) return;
    counters_ += outcome.counters;
    state_.counters += outcome.counters;
    if (outcome.fault.kind != Fault::Kind::none) outcome.fault.operation = entry.kind;
    if (fault_.kind == Fault::Kind::none) fault_ = outcome.fault;
    entry.ids = std::move(outcome.ids);
    entry.table_ends.assign(keys.table_ends.begin(), keys.table_ends.end());
    entry.hits = outcome.hits;
    entry.nanoseconds = std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
    state_.journal.log(std::move(entry));
  }

  State& state_;
  Counters counters_;
  Fault fault_;
};

class ReferenceEngine final : public Engine {
 public:
  explicit ReferenceEngine(const EngineSetup& setup) : state_{setup, Model(setup)} {}

  std::unique_ptr<EngineContext> make_context(Stream /*stream*/) override {
    return std::make_unique<ReferenceContext>(state_);
  }

  TableStatus status() const override {
    const std::scoped_lock lock(state_.mutex);
    const Policy& policy = state_.model.policy();
    return {state_.counters, state_.model.table_counters(), policy.size(), policy.half_life()};
  }

  JournalPage read_journal() override {
    const std::scoped_lock lock(state_.mutex);
    return state_.journal.read();
  }

  void before_fork() override { state_.mutex.lock(); }
  void after_fork(bool /*in_child*/) override { state_.mutex.unlock(); }

 private:
  State state_;
};

}  // namespace

std::unique_ptr<Engine> make_engine(const EngineSetup& setup) {
  return std::make_unique<ReferenceEngine>(setup);
}

}  // namespace hotrow::reference
