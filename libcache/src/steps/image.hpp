#pragma once

#include <algorithm>
#include <cstddef>

#include "steps/directory.hpp"
#include "steps/learner.hpp"

// Between a metadata block in host memory and its portable image.
namespace hotrow::steps {

inline CacheImage read_image(const DirectoryRef& directory, const Learner& learner,
                             ImageScope scope) {
  CacheImage image = empty_image(directory.geometry, learner.heuristic, scope);
  image.policy = learner.policy;
  for (std::uint32_t set = 0; set < image.resident.size(); ++set)
    image.resident[set] = {directory.resident(set).tags, directory.resident(set).stamps};
  std::copy_n(directory.remembered, image.remembered.size(), image.remembered.begin());
  std::copy_n(directory.trials, image.trials.size(), image.trials.begin());
  for (std::uint32_t slot = 0; slot < image.ids.size(); ++slot) {
    if (directory.tag(slot) != 0) {
      image.ids[slot] = directory.id_in(slot, directory.tag(slot));
    } else {
      image.resident[slot / kWays].stamps.of[slot % kWays] = 0;  // An erase leaves it behind.
    }
  }
  return image;
}

/// Returns the number of resident rows.
inline std::size_t write_image(const CacheImage& image, const DirectoryRef& directory) {
  std::ranges::copy(image.remembered, directory.remembered);
  std::ranges::copy(image.trials, directory.trials);
  if (directory.ids != nullptr) std::ranges::copy(image.ids, directory.ids);
  std::size_t rows = 0;
  for (std::uint32_t set = 0; set < image.resident.size(); ++set) {
    const Ways& ways = image.resident[set];
    directory.resident(set).tags = ways.tags;
    directory.resident(set).stamps = ways.stamps;
    rows += kWays - std::ranges::count(ways.tags.of, 0);
  }
  return rows;
}

}  // namespace hotrow::steps
