#pragma once

#include <cstddef>
#include <cstdint>

#include "backing/mailbox.hpp"
#include "gpu/state.hpp"
#include "hotrow/map/id_map.hpp"
#include "hotrow/spec/engine.hpp"
#include "steps/keys.hpp"
#include "steps/pool.hpp"
#include "steps/settle.hpp"

// The arguments of kernels.
namespace hotrow::gpu {

using backing::Job;
using backing::MailboxRef;
using steps::kNone;

/// Distinct keys whose rows may cross the link. A fetch stages item `i` in row `i` of its scratch.
struct RowList {
  RowId* ids = nullptr;
  /// A lookup's entries. A write lists its cells, and replaces them by its entries.
  std::uint32_t* entries = nullptr;
};

struct alignas(8) StagedKey {
  std::uint32_t position;
  std::uint32_t row;
};

/// Scratch for sorting a `RowList` by address.
struct AddressSort {
  RowList unsorted;
  /// Each item's place within its bucket.
  std::uint32_t* ranks = nullptr;
  /// `kSortBuckets` counts; zeros between operations.
  std::uint32_t* buckets = nullptr;
};

/// Scratch for putting each key's deltas in batch order.
struct Deltas {
  /// For each position: its key's entry, and how many of its repeats were counted before it.
  std::uint32_t* entries = nullptr;
  std::uint32_t* arrivals = nullptr;
  /// The positions of repeated keys, key by key: as they were counted, and then in order.
  std::uint32_t* grouped = nullptr;
  std::uint32_t* ordered = nullptr;
  /// The entries of keys with many deltas, and with very many.
  std::uint32_t* heavy_entries = nullptr;
  std::uint32_t* windowed_entries = nullptr;
};

/// One operation's working memory, for batches of up to `keys`.
struct Scratch {
  std::size_t keys = 0;
  /// A lookup's hash table of distinct keys, or a write's entries by position. All are vacant
  /// between operations.
  steps::Entry* entries = nullptr;
  /// A write's hash table of positions; all kNone between operations.
  std::uint32_t* cells = nullptr;
  RowList listed;
  AddressSort sort;
  /// Staged rows, or the sums of deltas.
  std::byte* rows = nullptr;

  /// A lookup's entries that its commit has met. A small lookup keeps each key's slot here.
  std::uint32_t* entered = nullptr;
  /// The keys of a `find` whose rows are staged.
  StagedKey* staged_keys = nullptr;
  /// A copy of keys that are in pinned memory, so that they cross the link once.
  std::int64_t* saved_keys = nullptr;
  /// For each key of a pooled lookup.
  steps::Term* terms = nullptr;
  /// The later runs of long bags, by position / kRunLength and quad.
  steps::Sum* run_sums = nullptr;

  /// insert: `kTileKeys` positions for each tile. It shares the memory of `terms`.
  std::uint32_t* tiled = nullptr;
  Deltas deltas;
};

struct CacheRef {
  steps::DirectoryRef directory;
  Rows rows;
  steps::RowFormat format;
  steps::KeySpace key_space;
  const IdMapRef* sparse_maps = nullptr;
  TableState* state = nullptr;
  Feedback* feedback = nullptr;
  /// `kWriteStamps` of them: the low bits of the number of the last write to any id that hashes
  /// there. Each id has two. Null without a backing table.
  std::uint32_t* write_stamps = nullptr;
  bool count_misses = true;
  bool writes_through = false;
};

/// How an operation's listed rows cross the link. None of it changes a result.
struct Route {
  /// Those that move them; 0 if there is no such transfer.
  std::uint32_t blocks = 0;
  /// Of these, the ones that hand written rows to host threads.
  std::uint32_t sending_blocks = 0;
  /// Whether they keep to one pair of multiprocessors.
  bool is_compact = false;
  /// Whether the rows will come well below the link's rate.
  bool is_slow = false;
  /// A lookup's commit may start once fewer rows than this are still to be claimed.
  std::uint32_t commit_lead_rows = 0;
  /// What a warp moves in place at once.
  std::uint32_t group_rows = 1;
  Job job = Job::read;
  MailboxRef mailbox;
  /// From this many rows on, host threads take part; kNone for never.
  std::uint32_t least_threaded_rows = kNone;
  /// Whether the ids go to the mailbox as they are listed, and not when the transfer opens.
  bool posts_while_listing = false;
  /// Whether the list is put in order of address. Ids shifted by `bucket_shift` are buckets.
  bool sorts = false;
  std::uint32_t bucket_shift = 0;

  HOTROW_HOST_DEVICE bool fetches() const { return blocks != 0 && job == Job::read; }
  HOTROW_HOST_DEVICE bool writes_tables() const { return blocks != 0 && job != Job::read; }
  HOTROW_HOST_DEVICE bool has_threads() const { return least_threaded_rows != kNone; }
};

/// The widest access that `access_bytes` and all of `rows` allow.
HOTROW_HOST_DEVICE inline std::uint32_t narrow_access(std::uint32_t access_bytes, ConstRows rows) {
  const std::uintptr_t bits =
      access_bytes | reinterpret_cast<std::uintptr_t>(rows.data) | rows.stride | rows.row_bytes;
  return static_cast<std::uint32_t>(bits & -bits);
}

/// With the metadata on the host: a key that the host has admitted.
struct Placement {
  std::uint32_t position;
  std::uint32_t slot;
};

/// The part of a kernel's arguments that all operations share.
struct Operation {
  OperationKind kind = OperationKind::find;
  CacheRef cache;
  WorkspaceState* workspace = nullptr;
  Progress* progress = nullptr;
  /// The previous operation's, which the commit zeroes.
  Progress* spent_progress = nullptr;
  Scratch scratch;
  Route route;
  /// The context's; null for an operation of the table's own.
  Counters* counters = nullptr;
  /// In pinned memory; null if faults are reported elsewhere.
  Fault* fault = nullptr;
  bool reports_out_of_range = true;

  Indices keys;
  std::uint32_t key_count = 0;
  std::size_t first_position = 0;
  /// The entries of a lookup's hash table, or the cells of a write's, a power of two.
  std::uint32_t hash_size = 0;
  /// The widest access, up to 16, that every row address of this operation allows.
  std::uint32_t access_bytes = 1;

  /// Of the commit's grid, and the pieces into which most of its stages are cut.
  std::uint32_t blocks = 1;
  /// Whether kernels can start while the stream's previous one ends, and whether the next one may.
  bool can_start_early = false;
  bool starts_early = true;
  /// Whether that previous one is the lookup's own fetch, for whose rows the commit waits later.
  bool overlaps_fetch = false;
  /// The commit's blocks leave the multiprocessors from this one on to fetches.
  std::uint32_t first_vacated = kNone;

  bool host_decides = false;
  Span<const Placement> placements;

  std::uint32_t table_end_count = 0;
  std::uint32_t table_ends[kMaxTables];

  /// Points at the `Progress` of a workspace's operation number `turn`.
  void take_turn(WorkspaceState* state, std::uint64_t turn) {
    workspace = state;
    progress = state->progress + turn % WorkspaceState::kTurns;
    spent_progress = state->progress + (turn + WorkspaceState::kTurns - 1) % WorkspaceState::kTurns;
  }
};

struct LookupOperation : Operation {
  Rows output;
  /// The mask, by bytes.
  std::uint8_t* hits = nullptr;
  Pooling pooling;
  /// With a mask it is at least 8, so that a warp owns whole bytes.
  std::uint32_t keys_per_warp = kWarp;
  std::uint32_t probe_pieces = 1;
  bool fetch_saves_keys = false;

  HOTROW_HOST_DEVICE bool pools() const { return kind == OperationKind::find_and_pool; }
};

/// Neighbouring sets and the keys that an insert has for them, in a warp's shared memory.
struct Tile {
  WayValues tags[kTileSets];
  WayValues stamps[kTileSets];
  Ways remembered[kTileSets * kRememberedGroups];
  std::uint32_t heads[kTileSets];
  steps::Entry entries[kTileKeys];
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
  const CacheState* loaded = nullptr;
  ConstRows slot_rows;
  /// Whether every resident row is read anew, from the backing tables or from `slot_rows`.
  bool fills_slots = false;

  bool restarts_journal = false;
  JournalRing journal;
  /// Frees the journal's words up to this position.
  std::uint64_t journal_tail = 0;
};

}  // namespace hotrow::gpu
