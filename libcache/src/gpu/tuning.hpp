#pragma once

#include <cstddef>
#include <cstdint>

// The gpu engine's measured thresholds, from an H100. None of them changes a result.
namespace hotrow::gpu {

// The shape of kernels.

inline constexpr std::uint32_t kWarp = 32;
inline constexpr std::uint32_t kBlockThreads = 512;
inline constexpr std::uint32_t kBlockWarps = kBlockThreads / kWarp;
inline constexpr std::uint32_t kBlocksPerMultiprocessor = 2;
/// A commit is cut for this many multiprocessors fewer than there are, since fetches may hold them.
inline constexpr std::uint32_t kSpareMultiprocessors = 4;
/// What a warp copies with a single wait for memory.
inline constexpr std::size_t kWarpBytesInFlight = 2048;

// Lookups.

/// A `find` of so few keys is all latency, and has a kernel of its own.
inline constexpr std::uint32_t kMostSmallKeys = 2048;
inline constexpr std::uint32_t kLeastSmallPieces = 8;
/// Bounds on one piece of probing: by shared memory, and so that a late block delays little.
inline constexpr std::uint32_t kMostPieceKeys = 2048;
inline constexpr std::size_t kMostPieceBytes = 512 << 10;
/// Sets that one piece settles. Threads diverge there, so a warp does best with few.
inline constexpr std::uint32_t kSetsPerPiece = 4 * kBlockWarps;
/// Pooling runs beside that, and has more use for the blocks.
inline constexpr std::uint32_t kSetsPerPieceBesidePooling = 16 * kBlockWarps;
/// A commit reads fewer missed rows in place sooner than a fetch would bring them.
inline constexpr std::uint32_t kLeastFetchedRows = 512;

// Writes.

/// A key with more deltas than this takes much longer to sum than most.
inline constexpr std::uint32_t kLightBag = 16;
inline constexpr std::uint32_t kTileSets = kWarp;
inline constexpr std::uint32_t kTileKeys = 2 * kTileSets;
/// After a write of 10,000 rows, one other row in 700 looks written too.
inline constexpr std::uint32_t kWriteStamps = 1 << 19;

// The link.

/// A block that fetches fills its multiprocessor, so that two suffice to fill the link.
inline constexpr std::uint32_t kFetchThreads = 1024;
/// A ticket runs beside a model. cuBLAS's largest tiles leave one pair of multiprocessors idle;
/// with any of another pair taken they need one more wave, and 45% longer.
inline constexpr std::uint32_t kTicketFetchBlocks = 2;
/// A plain call's fetch ends beside its commit, whose traffic delays it.
inline constexpr std::uint32_t kFetchBlocks = 4;
/// The hits that a `find` copies while one row is fetched, at the link's rate and on a slow route.
/// Its commit starts so that both end together.
inline constexpr std::uint32_t kHitsPerFetchedRow = 16;
inline constexpr std::uint32_t kHitsPerSlowRow = 50;
/// Before it needs the fetched rows, a pooled lookup has that much less to do.
inline constexpr std::uint32_t kPooledLeadDivisor = 3;
/// Where translation is no limit, narrow rows need more blocks to fill the link.
inline constexpr std::uint32_t kFastLinkFetchBlocks = 8;
/// Rows that a warp has in flight in place, where translation is the limit. Beside threads that
/// keep up it has half as many, since they hold up its multiprocessor.
inline constexpr std::uint32_t kTranslatedRowsPerWarp = 4;
/// Warps that hand written rows to host threads, and their blocks: a warp's report waits for all
/// writes of its multiprocessor.
inline constexpr std::uint32_t kSendingWarps = 128;
inline constexpr std::uint32_t kSendingBlocks = 32;
/// Blocks that write in place, beside those and alone.
inline constexpr std::uint32_t kWritingBlocks = 4;
inline constexpr std::uint32_t kLoneWritingBlocks = 12;

inline constexpr std::size_t kChunkBytes = 16 << 10;
inline constexpr std::size_t kUsualChunkRows = 128;
/// Small enough for the GPU to hold all its address translations.
inline constexpr std::size_t kInboxBytes = 32 << 20;

/// No GPU runs out of address translations for a smaller table.
inline constexpr std::size_t kLeastCalibratedBytes = 128 << 20;
inline constexpr std::uint32_t kSortBuckets = 8 * kBlockThreads;
/// Below this a sort takes longer than it saves. So it does beside this many threads.
inline constexpr std::uint32_t kLeastSortedRows = 4096;
inline constexpr int kThreadsWithoutSorting = 9;
/// Threads count as lagging after so many more poor fetches than good ones, since they are slow to
/// wake. In a poor one they move under two fifths of the rows.
inline constexpr std::uint32_t kPoorFetchesToLag = 8;

/// Host threads copy keys out of ordinary memory several times as fast as the driver does.
inline constexpr std::size_t kKeyCopyPieceBytes = 32 << 10;
inline constexpr std::size_t kLeastSharedKeyBytes = 8 * kKeyCopyPieceBytes;

// Deadlines.

/// A kernel that has waited so long gives up. It is far beyond any operation, even under a
/// sanitizer, since giving up costs the process its CUDA context.
inline constexpr std::uint64_t kDeadlineSeconds = 120;

}  // namespace hotrow::gpu
