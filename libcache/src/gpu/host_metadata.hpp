#pragma once

#include <memory>

#include "hotrow/spec/engine.hpp"

namespace hotrow::gpu {

/// The engine of `modify_on_gpu: false`. The cpu engine's policy decides; the GPU keeps rows and a
/// copy of the tags, and is told which keys were admitted to which slots.
std::unique_ptr<Engine> make_host_metadata_engine(const EngineSetup& setup);

}  // namespace hotrow::gpu
