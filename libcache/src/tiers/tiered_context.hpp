#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "hotrow/memory/device.hpp"
#include "hotrow/memory/row_buffer.hpp"
#include "memory/stager.hpp"
#include "tiers/distinct_keys.hpp"
#include "tiers/lower_tiers.hpp"
#include "tiers/prefetcher.hpp"
#include "tiers/staging_table.hpp"

namespace hotrow::tiers {

/// Runs each operation through the top cache, the host cache and the source, and waits for it. The
/// caches have no backing table: their lookups remember the misses, and inserts follow.
class TieredContext final : public EngineContext {
 public:
  TieredContext(const EngineSetup& setup, bool on_gpu, std::unique_ptr<EngineContext> top,
                LowerTiers& lower, Prefetcher& prefetcher, Stream stream);

  void lookup(const Lookup& lookup) override { look_up(lookup, nullptr); }
  std::unique_ptr<EngineTicket> start(const Keys& keys) override;
  void commit(const Lookup& lookup, EngineTicket& ticket) override;
  void write(const Write& write) override;
  void clear() override;
  void refresh() override { clear(); }
  void set_heuristic(const Heuristic& heuristic) override;
  CacheImage image(ImageScope scope) override;
  void load_image(const CacheImage& image, ConstRows slot_rows) override;
  CacheImage restart_journal(std::size_t bytes, ImageScope scope) override;
  Counters counters() const override;
  Fault take_fault() override;
  void wait() override { top_->wait(); }
  void reserve(std::size_t keys) override { top_->reserve(keys); }
  void set_stream(Stream stream) override;

 private:
  /// The key at position `to` of a batch is number `from` of `distinct_`.
  struct Move {
    std::uint32_t from;
    std::uint32_t to;
  };

  /// One operation's hold on the device and the stagers.
  class Call {
   public:
    explicit Call(TieredContext& context);
    void finish() const;

   private:
    TieredContext& context_;
    std::optional<DeviceScope> device_;
  };

  std::size_t row_bytes() const { return setup_.config.row_size_in_bytes; }
  /// Makes the GPU current, if there is one, and refuses a capture.
  void enter_device(std::optional<DeviceScope>& device) const;
  void look_up(const Lookup& lookup, Prefetcher::Fetch* ahead);
  void catch_up();
  void report(const Fault& fault);
  void report_absent(OperationKind kind, Indices keys, std::size_t first_position);

  /// Fills `distinct_` and `moves_` with the keys that are neither padding nor set in `skipped`.
  void list_keys(Indices keys, HitMask skipped);
  /// Puts the rows of `distinct_` in `staging_` from `first_row` on, fills `found_`, and offers the
  /// rows to the caches.
  void fetch_distinct(ChangeLog::Read& read, bool follow_heuristic, std::size_t first_row = 0,
                      Prefetcher::Fetch* ahead = nullptr);
  /// `rows` are in the top engine's memory, and `on_host` are the same.
  void admit(ChangeLog::Read& read, ConstRows rows, ConstRows on_host, bool follow_heuristic);

  /// Returns which keys the top cache had, in memory that the host can read.
  HitMask find_in_top(Indices keys, Rows rows, HitMask on_entry);
  void copy_mask(HitMask from, HitMask to) const;
  /// These two write a lookup's output from `staging_`.
  void fill_misses(Rows output, bool zeroes_absent);
  void pool(const Lookup& lookup, Indices keys);

  void update(ConstRows rows);
  void accumulate(ConstRows deltas, Dtype delta_dtype);

  const EngineSetup& setup_;
  bool on_gpu_;
  LowerTiers& lower_;
  Prefetcher& prefetcher_;
  Stream stream_;
  std::optional<Context> host_;
  Fault fault_;
  std::uint64_t fetched_rows_ = 0;

  DistinctKeys distinct_;
  std::vector<Move> moves_;
  /// Masks over `distinct_`: the keys that the host cache had, and that any lower tier had.
  std::vector<std::uint64_t> in_host_;
  std::vector<std::uint64_t> found_;
  std::vector<std::int64_t> offered_;
  /// The keys and the mask of a lookup in `staging_`.
  std::vector<std::int32_t> staged_rows_;
  std::vector<std::uint64_t> left_alone_;

  Stager to_engine_;
  Stager to_host_;
  RowBuffer mask_;
  RowBuffer fetched_;
  StagingTable staging_;
  /// Last, so that the stream's work ends before the buffers do.
  std::unique_ptr<EngineContext> top_;
};

}  // namespace hotrow::tiers
