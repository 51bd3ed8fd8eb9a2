#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "hotrow/memory/device.hpp"
#include "hotrow/memory/fork.hpp"
#include "hotrow/spec/error.hpp"
#include "hotrow/table.hpp"
#include "table/aliases.hpp"

namespace hotrow {

/// The depths of the locks that fork() waits for. An update holds the first while it takes the
/// second of several tables, old and new.
inline constexpr int kAliasLockDepth = 1;
inline constexpr int kEngineLockDepth = 2;

/// What a table's copies and contexts share.
struct TableCore {
  ~TableCore();

  EngineSetup setup;
  EngineKind kind = EngineKind::cpu;
  HomeProcess home;
  /// The copies that `setup.backing` points to.
  std::vector<std::vector<std::int64_t>> sparse_ids;

  /// `setup.config` with the settings that change while the table runs.
  Config live_config;
  ForkSafeMutex<> live_config_mutex{kEngineLockDepth};

  std::shared_ptr<RowSource> source;
  std::unique_ptr<Engine> engine;
  /// Null without backing tables.
  std::unique_ptr<Aliases> aliases;
  decltype(TableOptions::on_update) on_update;

  std::optional<ForkHooks> fork_hooks;

  /// Whether the engine's CUDA state and threads are those of a parent process.
  bool is_inherited() const { return kind == EngineKind::gpu && !home.is_current(); }
  /// Throws GpuError if they are.
  void require_usable() const;
  Engine& usable_engine() const {
    require_usable();
    return *engine;
  }
  /// Makes the table's GPU current, if it has one.
  std::optional<DeviceScope> on_device() const;

  /// Destroys the engine or something made of it. An inherited one is left as it is, since its end
  /// would call CUDA and join threads that do not exist.
  template <class Part>
  void dispose(std::unique_ptr<Part>& part) const noexcept {
    if (is_inherited()) std::ignore = part.release();
    if (!part) return;
    try {
      const auto device = on_device();  // Or CUDA would start on device 0 to free the memory.
      part.reset();
    } catch (const GpuError&) {
      part.reset();
    }
  }

  /// Whether the table can get a row that it does not hold.
  bool fills_misses() const { return setup.backed() || source != nullptr; }
};

/// Checks config and tables against each other, and works out the geometry.
EngineSetup checked_setup(const Config& config, std::span<const BackingTable> backing);

}  // namespace hotrow
