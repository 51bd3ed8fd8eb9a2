#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

// Changes parts of a file in place, all or none. The changes first go to a log beside the file,
// from which the next process finishes them after a crash. See docs/formats.md.
namespace hotrow::io {

/// Replaces bytes at an offset in the file. Both spans have the same size.
using LogChange = std::function<void(std::uint64_t offset, std::span<const std::byte> before,
                                     std::span<const std::byte> after)>;

std::string redo_log_path(const std::string& path);

/// Waits for other writers, makes the changes that `list` names, and syncs them to disk. `check`
/// is called before each write to the file, and may throw to stop them. Throws std::system_error.
void change_file(const std::string& path, const std::function<void(const LogChange&)>& list,
                 const std::function<void()>& check);

/// If the file has a log, waits for its writer, or finishes its changes if that has died. Returns
/// whether it had one. Throws std::invalid_argument for a damaged log.
bool finish_changes(const std::string& path);

}  // namespace hotrow::io
