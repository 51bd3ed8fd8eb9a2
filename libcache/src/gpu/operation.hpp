#pragma once

#include <cstddef>
#include <cstdint>

#include "gpu/mailbox.hpp"
#include "gpu/turnout.hpp"
#include "hotrow/map/id_map.hpp"
#include "hotrow/spec/engine.hpp"
#include "steps/keys.hpp"
#include "steps/learner.hpp"
#include "steps/pool.hpp"
#include "steps/settle.hpp"

// What the host hands to kernels, and what lives in device memory between them.
namespace hotrow::gpu {

inline constexpr std::uint32_t kWarp = 32;
inline constexpr std::uint32_t kBlockThreads = 512;
inline constexpr std::uint32_t kBlockWarps = kBlockThreads / kWarp;
/// A grid of up to this many starts sooner.
inline constexpr std::uint32_t kClusterBlocks = 8;
inline constexpr std::uint32_t kSortBuckets = 8 * kBlockThreads;

inline constexpr std::uint32_t kDrainWords = 1 << 16;

/// A key with more deltas than this takes much longer to sum than most.
inline constexpr std::uint32_t kLightBag = 16;

inline constexpr std::uint32_t kTileSets = kWarp;
inline constexpr std::uint32_t kTileKeys = 2 * kTileSets;

/// Neighbouring sets and the keys that an insert has for them, in a warp's shared memory.
struct Tile {
  WayValues tags[kTileSets];
  WayValues stamps[kTileSets];
  Ways remembered[kTileSets * kRememberedGroups];
  std::uint32_t heads[kTileSets];
  steps::Entry entries[kTileKeys];
};

/// Positions count words since the journal began; `words` is null when it is off.
struct JournalRing {
  std::uint64_t* words = nullptr;
  std::uint64_t capacity = 0;
  std::uint64_t head = 0;
  std::uint64_t tail = 0;
  std::uint64_t next_sequence = 0;
};

/// The table's settings and books. They are on the device so that a graph replay follows them.
struct alignas(16) Books {
  steps::Learner learner;
  Counters counters;
  std::uint64_t resident_rows = 0;
  /// The last lookup's distinct misses, in 65536ths of its keys. It only chooses a way to work.
  std::uint64_t miss_share = 0;
  /// What `MailboxHeader::few_fetches` was last set to.
  std::uint64_t few_fetches = 0;
  JournalRing journal;
};

/// These belong to whichever operation may use the mailbox.
struct MailBooks {
  std::uint64_t rounds = 0;
  std::uint64_t operations = 0;
  std::uint64_t rows_moved_by_threads = 0;
  Turnout turnout;
};

struct TableState {
  /// The context that took it last, whether it had it before, and the blocks that still hold it.
  alignas(128) std::uint64_t lock = 0;
  /// Blocks of an update that has had its turn, which are still writing its rows to the tables.
  alignas(128) std::uint32_t draining_blocks = 0;
  MailBooks mail;
  alignas(128) Books books;
  TableCounters tables[kMaxTables];
};

/// What the blocks of one operation tell each other. A warp reads it in one go.
struct alignas(4 * kWarp) Findings {
  steps::Tally tally;
  /// Entries at the front of `Scratch::listed`, and at its back.
  std::uint32_t listed_front;
  std::uint32_t listed_back;
  /// Complements of the lowest faulty positions, so that 0 is none.
  std::uint32_t first_out_of_range;
  std::uint32_t first_broken_offset;
  std::uint32_t has_long_bags;
  std::uint32_t has_crowded_tile;
  /// update_accumulate: the places taken in `Scratch::grouped`, and the lengths of its two lists.
  std::uint32_t grouped_deltas;
  std::uint32_t heavy_entries;
  std::uint32_t windowed_entries;
  std::uint32_t mailbox_rounds;
  std::uint32_t rows_moved_by_threads;
  std::uint32_t late_copies;
  /// A bit for each pair of multiprocessors that may read in place.
  std::uint32_t stalled_pairs[4];
};
static_assert(sizeof(Findings) == 4 * kWarp);

/// Counts the pieces of work that warps have claimed. Each warp of a block has a count apart, and
/// every `kBlockWarps`-th piece, since a single count would be too slow.
struct WarpClaims {
  struct alignas(32) Count {
    std::uint32_t claimed;
  } of[kBlockWarps];
};

/// It starts as zeros. What is polled, and what is claimed, has a line apart.
struct Progress : Findings {
  alignas(128) std::uint32_t arrived_blocks;
  alignas(128) std::uint32_t arrivals;
  /// In a small lookup.
  std::uint32_t probed_blocks;
  std::uint32_t missed_keys;

  alignas(128) std::uint32_t mover_arrivals;
  std::uint32_t finished_movers;
  std::uint32_t learner_arrivals;
  /// Keys whose hits have been claimed for copying, or their deltas for ordering; or tiles.
  std::uint32_t claimed_keys;
  /// Likewise, sorted rows that are read in place.
  std::uint32_t claimed_rows;

  /// For even and odd rounds: chunks claimed from the front (low half) and the back (high half).
  alignas(128) std::uint64_t claims[2];
  /// The first row of the furthest chunk that a host thread has delivered.
  std::uint32_t furthest_delivery;
  /// One count for each bit of a search for the last admissible position.
  std::uint32_t earlier_misses[32];

  /// update_accumulate: of the sums of heavy entries, and of the others.
  WarpClaims sums[2];
};

struct ContextState {
  /// Operations alternate between the two, and each zeroes the other.
  Progress progress[2];
  std::uint64_t current;
  Counters counters;
  /// The books as the last control operation left them.
  Books seen;
};

/// A fetched row that must also go to a slot, or to another position of the output.
struct alignas(8) LateCopy {
  std::uint32_t from_position;
  std::uint32_t to : 31;
  std::uint32_t to_slot : 1;
};

/// A context's working memory, for batches of up to `keys`.
struct Scratch {
  std::size_t keys = 0;
  /// A hash table of indices into `entries`, under some bits of the hash; all kNone between
  /// operations.
  std::uint32_t* cells = nullptr;
  /// By position. Every order is kNone between operations.
  steps::Entry* entries = nullptr;
  /// Indices into `entries`: what must be moved from the front, sampled hits from the back. A
  /// write first lists cells here.
  std::uint32_t* listed = nullptr;
  /// For each key: where its row comes from in a lookup, or its entry in a write.
  std::uint32_t* sources = nullptr;
  LateCopy* late_copies = nullptr;
  /// In a write, beside `listed`. It shares the memory of `late_copies`.
  RowId* listed_ids = nullptr;
  /// The front of `listed`, sorted.
  std::uint32_t* by_address = nullptr;
  /// `kSortBuckets` zeros.
  std::uint32_t* buckets = nullptr;
  /// update_accumulate: for each key, how many of its repeats were counted before it.
  std::uint32_t* arrivals = nullptr;
  /// The positions of repeated keys, key by key: as they were counted, and then in order.
  std::uint32_t* grouped = nullptr;
  std::uint32_t* ordered = nullptr;
  /// The entries of keys with many deltas, and with very many.
  std::uint32_t* heavy_entries = nullptr;
  std::uint32_t* windowed_entries = nullptr;
  /// For each key of a pooled lookup.
  steps::Term* terms = nullptr;
  /// insert: `kTileKeys` positions for each tile. It shares the memory of `terms`.
  std::uint32_t* tiled = nullptr;
  /// The later runs of long bags, by position / kRunLength and quad.
  steps::Sum* run_sums = nullptr;
  /// A row for each key: a pooled lookup's misses, or the sums of deltas.
  std::byte* rows = nullptr;
};

struct CacheRef {
  steps::DirectoryRef directory;
  Rows rows;
  steps::RowFormat format;
  steps::KeySpace key_space;
  const IdMapRef* sparse_maps = nullptr;
  TableState* state = nullptr;
  /// `kDrainWords` of a filter of the ids that are draining; zeros when there are none.
  std::uint64_t* drain_filter = nullptr;
  bool count_misses = true;
  bool writes_through = false;
};

/// How rows cross the link in one operation. None of it changes a result.
struct Route {
  MailboxRef mailbox;
  /// From this many rows on, host threads take part; kNone for never.
  std::uint32_t least_threaded_rows = steps::kNone;
  /// From this many on, the rows are read in order of address.
  std::uint32_t least_sorted_rows = steps::kNone;
  /// Blocks that serve the mailbox, and that read in place beside them.
  std::uint32_t mailbox_blocks = 0;
  std::uint32_t in_place_blocks = 0;
  /// Blocks that read in place when no thread takes part, and those that read sorted rows then.
  std::uint32_t lone_blocks = 0;
  std::uint32_t sorted_blocks = 0;
  /// What reading one chunk in place costs, which is what waiting for a thread is worth.
  std::uint32_t chunk_nanoseconds = 0;
  /// Ids shifted by this are below `kSortBuckets`.
  std::uint32_t bucket_shift = 0;
  /// Whether any backing table is in host memory.
  bool reads_host = false;
  /// Whether random reads fall well short of the link's rate.
  bool is_translation_bound = false;
  /// Unless it is 0, the host is told whether a lookup fetched fewer rows than this.
  std::uint32_t few_fetches = 0;

  HOTROW_HOST_DEVICE bool has_threads() const { return least_threaded_rows != steps::kNone; }
};

/// With the metadata on the host: a key that the host has admitted.
struct Placement {
  std::uint32_t position;
  std::uint32_t slot;
};

/// The part of a kernel's arguments that all operations share.
struct Operation {
  OperationKind kind = OperationKind::find;
  CacheRef cache;
  ContextState* context = nullptr;
  /// In pinned memory; null if faults are reported elsewhere.
  Fault* fault = nullptr;
  bool reports_out_of_range = true;
  Scratch scratch;
  Route route;

  Indices keys;
  std::uint32_t key_count = 0;
  std::size_t first_position = 0;
  /// One less than the number of `scratch.cells` in use, a power of two.
  std::uint32_t cell_mask = 0;
  /// The widest access, up to 16, that every row address of this operation allows.
  std::uint32_t access_bytes = 1;

  bool has_clusters = false;
  bool captured = false;

  bool host_decides = false;
  Span<const Placement> placements;

  std::uint32_t table_end_count = 0;
  std::uint32_t table_ends[kMaxTables];
};

struct LookupOperation : Operation {
  Rows output;
  /// The mask, by bytes.
  std::uint8_t* hits = nullptr;
  Pooling pooling;
  /// A power of two. With a mask it is at least 8, so that a warp owns whole bytes.
  std::uint32_t keys_per_warp = kWarp;
  /// The first so many blocks have no keys. They learn and keep the books while hits are copied.
  std::uint32_t stewards = 0;
};

struct WriteOperation : Operation {
  ConstRows rows;
  Dtype delta_dtype = Dtype::unknown;
  InsertOptions options;
  /// In dynamic shared memory; 0 if the write has no use for them.
  std::uint32_t tiles_per_block = 0;
};

/// An operation without keys. `kind` is clear, set_heuristic, load_image, refresh, or peek for one
/// that the journal does not log.
struct ControlOperation : Operation {
  /// Bytes of metadata to copy to `block`, or from it for load_image, or to zero for clear.
  std::size_t block_bytes = 0;
  std::byte* block = nullptr;
  Heuristic heuristic;
  /// load_image.
  const Books* loaded = nullptr;
  ConstRows slot_rows;

  bool restarts_journal = false;
  JournalRing journal;
  /// Frees the journal's words up to this position.
  std::uint64_t journal_tail = 0;
};

}  // namespace hotrow::gpu
