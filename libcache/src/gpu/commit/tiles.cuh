#pragma once

#include <cuda_pipeline.h>

#include <cstdint>

#include "gpu/commit/placing.cuh"

// An insert that reaches most sets is bound by small scattered writes. So its keys are assigned to
// tiles of neighbouring sets, and a warp settles each tile in shared memory, from where all that it
// reads and writes is whole sectors. The directory's `heads` count each tile's keys meanwhile.
namespace hotrow::gpu {

/// How an insert divides the sets, for tiles that are half full on average.
struct Tiling {
  /// 0 if tiles would not pay.
  std::uint32_t sets_per_tile = 0;
  std::uint32_t tiles = 0;

  __device__ Tiling(const WriteOperation& write, std::uint32_t entries) {
    const std::uint32_t sets = write.cache.directory.geometry.sets;
    if (write.tiles_per_block == 0 || entries <= sets / 2 || entries > sets * kTileSets) return;
    sets_per_tile = min(sets * kTileSets / entries, kTileSets);
    tiles = divide_rounding_up(sets, sets_per_tile);
  }

  __device__ std::uint32_t& count(const WriteOperation& write, std::uint32_t tile) const {
    return write.cache.directory.heads[tile * sets_per_tile];
  }
};

/// Sets `has_crowded_tile` if a tile cannot hold its keys.
__device__ inline void assign_to_tiles(const WriteOperation& write, const Commit& commit,
                                       BlockGroup blocks, Tiling tiling) {
  blocks.for_each(commit.totals.listed_rows, [&](std::uint32_t item) {
    const RowId id = write.scratch.listed.ids[item];
    const std::uint32_t position = position_in_cell(write, write.scratch.listed.entries[item]);
    const std::uint32_t tile =
        write.cache.directory.geometry.place_of(id).set / tiling.sets_per_tile;
    const std::uint32_t place = atomicAdd(&tiling.count(write, tile), 1);
    commit.stamp(write, id);
    if (place < kTileKeys) {
      write.scratch.tiled[tile * kTileKeys + place] = position;
    } else {
      write.progress->has_crowded_tile = 1;
    }
  });
}

/// Undoes that.
__device__ inline void empty_tiles(const WriteOperation& write, BlockGroup blocks, Tiling tiling) {
  blocks.for_each(tiling.tiles, [&](std::uint32_t tile) { tiling.count(write, tile) = 0; });
}

/// One warp's work on one tile. Sets and slots count from the tile's first.
class TileWork {
 public:
  __device__ TileWork(const WriteOperation& write, Tile& tile, std::uint32_t first_set,
                      std::uint32_t keys)
      : write_(write), tile_(tile), first_set_(first_set), keys_(keys) {}

  __device__ void run(Commit& commit, const std::uint32_t* positions) const {
    const steps::DirectoryRef window =
        write_.cache.directory.window(first_set_, tile_.tags, tile_.stamps, tile_.remembered);
    list_keys(positions);
    const steps::SetList list = steps::list_of(tile_.heads, lane());
    const std::uint32_t used_sets = __ballot_sync(kAllLanes, list.first != kNone);
    for_each_word(used_sets, [](uint4& near, const uint4& far) {
      __pipeline_memcpy_async(&near, &far, sizeof near);
    });
    __pipeline_commit();
    if (list.first != kNone) prefetch_ids(window, list.set);
    __pipeline_wait_prior(0);
    __syncwarp();
    probe(commit, window);
    if (list.first != kNone) settle_insert(write_, commit, window, tile_.entries, list);
    __syncwarp();
    for_each_word(used_sets, [](const uint4& near, uint4& far) { __stcs(&far, near); });
    copy_rows_out_and_in();
  }

 private:
  __device__ void list_keys(const std::uint32_t* positions) const {
    tile_.heads[lane()] = 0;
    __syncwarp();
    for (std::uint32_t index = lane(); index < keys_; index += kWarp) {
      const std::uint32_t position = positions[index];
      const RowId id = resolve_key(write_, position).id;
      Place place = write_.cache.directory.geometry.place_of(id);
      place.set -= first_set_;
      const std::uint32_t next = link_into_set(tile_.heads, index, place.set);
      tile_.entries[index] = {id, order_in_write(write_, position), next, kNone, position, place};
    }
    __syncwarp();
  }

  /// A store of part of a sector is far slower if that is not in L2.
  __device__ static void prefetch_ids(const steps::DirectoryRef& window, std::uint32_t set) {
    if (window.ids == nullptr) return;
    prefetch(window.ids + set * kWays);
    prefetch(window.ids + set * kWays + kWays / 2);
  }

  /// Calls `visit(in the tile, in the directory)` for all metadata of the sets in `mask`.
  template <class Visit>
  __device__ void for_each_word(std::uint32_t mask, Visit visit) const {
    const auto visit_array = [&](auto& near, auto* far) {
      constexpr std::uint32_t kWordsPerSet = sizeof near / kTileSets / sizeof(uint4);
      uint4* const far_words =
          reinterpret_cast<uint4*>(far) + std::size_t{first_set_} * kWordsPerSet;
#pragma unroll
      for (std::uint32_t round = 0; round < kWordsPerSet; ++round) {
        const std::uint32_t word = round * kWarp + lane();
        if ((mask >> word / kWordsPerSet & 1) != 0)
          visit(reinterpret_cast<uint4*>(near)[word], far_words[word]);
      }
    };
    const steps::DirectoryRef& directory = write_.cache.directory;
    visit_array(tile_.tags, directory.tags);
    visit_array(tile_.stamps, directory.stamps);
    visit_array(tile_.remembered, directory.remembered);
  }

  __device__ void probe(Commit& commit, const steps::DirectoryRef& window) const {
    Presence presence;
    for (std::uint32_t index = lane(); index < keys_; index += kWarp) {
      Entry& entry = tile_.entries[index];
      entry.slot = presence.count(window.probe(entry.id, entry.place));
    }
    __syncwarp();
    presence.add_to(commit.pending);
  }

  __device__ void copy_rows_out_and_in() const {
    const Rows slots = write_.cache.rows.slice(first_set_ * kWays, kTileSets * kWays);
#pragma unroll 1
    for (std::uint32_t pass = reports_evicted_rows(write_) ? 0 : 1; pass < 2; ++pass) {
#pragma unroll 1
      for (std::uint32_t first = 0; first < keys_; first += kWarp) {
        const std::uint32_t lanes = min(keys_ - first, kWarp);
        RowCopy copy;
        if (lane() < lanes) {
          const Entry& entry = tile_.entries[first + lane()];
          copy = pass == 0 ? copy_of_evicted(write_, slots, entry)
                           : copy_to_slot(write_, slots, entry);
        }
        copy_rows(write_, copy, lanes);
      }
      __syncwarp();
    }
  }

  const WriteOperation& write_;
  Tile& tile_;
  std::uint32_t first_set_;
  std::uint32_t keys_;
};

/// After `assign_to_tiles`: probes, settles and copies the rows.
__device__ inline void settle_tiles(const WriteOperation& write, Commit& commit, BlockGroup blocks,
                                    Tiling tiling) {
  extern __shared__ Tile tiles[];
  const std::uint32_t warp = threadIdx.x / kWarp;
  if (warp >= write.tiles_per_block) return;
  const std::uint32_t warps = blocks.size * write.tiles_per_block;
  for (std::uint32_t tile = blocks.warp(); tile < tiling.tiles;
       tile = warps + claim_by_warp(write.progress->claimed_items, 1)) {
    const std::uint32_t keys =
        __shfl_sync(kAllLanes, lane() == 0 ? atomicExch(&tiling.count(write, tile), 0) : 0, 0);
    TileWork(write, tiles[warp], tile * tiling.sets_per_tile, keys)
        .run(commit, write.scratch.tiled + tile * kTileKeys);
  }
}

}  // namespace hotrow::gpu
