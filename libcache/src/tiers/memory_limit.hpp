#pragma once

#include <cstddef>
#include <filesystem>

namespace hotrow::tiers {

/// The machine's memory in bytes or, if less, the tightest limit of the process's cgroups (v1 or
/// v2) and their ancestors.
std::size_t memory_limit(const std::filesystem::path& root = "/");

}  // namespace hotrow::tiers
