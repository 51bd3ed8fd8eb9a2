#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "hostsim/fuzz/dice.hpp"
#include "hostsim/soak/soak.hpp"
#include "hostsim/soak/version_oracle.hpp"
#include "hostsim/verify/graph.hpp"
#include "hostsim/workload/key_generator.hpp"
#include "hotrow/memory/buffer.hpp"
#include "hotrow/memory/device.hpp"

namespace hotrow::soak {

/// A context with buffers of its own. All draw from one skewed distribution, so they meet on its
/// hot keys.
class Worker {
 public:
  /// The first `settings.writers` numbers write; of the others, every second reads large batches.
  Worker(const Settings& settings, const Table& table, VersionOracle& oracle, std::size_t number);

  /// Makes one operation, waits for it and sets `work` to it. Returns what was wrong with its rows.
  std::optional<std::string> step(Work& work);

 private:
  struct Shape {
    std::size_t rows = 0;
    bool pools = false;
    /// Keys for each row.
    std::size_t bag = 1;

    std::size_t keys() const { return rows * bag; }
  };

  /// A ticket that stays open while other operations run.
  struct Request {
    Buffer<std::int64_t> keys;
    std::uint64_t batch = 0;
    Shape shape;
    std::optional<Ticket> ticket;
  };

  /// A lookup from `keys_` to `rows_`.
  struct Replay {
    Shape shape;
    CapturedGraph graph;
  };

  bool writes() const { return number_ < writers_; }
  /// From 1 to `most`, each power of two as likely as the next.
  std::size_t any_size(std::size_t most);
  Rows rows_in(const Buffer<float>& buffer, std::size_t count) const;

  Shape any_shape(bool pools);
  Span<std::int64_t> store_keys(std::uint64_t batch, const Shape& shape,
                                const Buffer<std::int64_t>& buffer);
  void find(const Shape& shape);
  void commit(const Shape& shape, Ticket& ticket);
  void capture_graphs();

  /// Calls `look_up`, which is to put that batch's rows in `rows_`, and checks a sample of them.
  std::optional<std::string> check(const char* how, std::uint64_t batch, const Shape& shape,
                                   Work& work, const std::function<void()>& look_up);
  /// Commits or drops one of the open tickets, and starts another.
  std::optional<std::string> renew_ticket(std::uint64_t batch, Work& work);
  void write(std::uint64_t batch, Work& work);

  VersionOracle& oracle_;
  std::size_t number_;
  std::size_t writers_;
  bool large_;
  std::size_t most_keys_;
  std::size_t row_floats_;
  KeyGenerator generator_;
  Dice dice_;

  /// In the engine's memory.
  Buffer<std::int64_t> keys_;
  Buffer<float> rows_;
  /// What the host makes or checks: a write's keys and rows, or a sample's places and rows.
  Buffer<std::int64_t> host_indices_;
  Buffer<float> host_rows_;
  OwnedStream stream_;
  Context context_;
  std::vector<Request> requests_;
  std::vector<Replay> replays_;
};

}  // namespace hotrow::soak
