target_sources(hotrow_cache PRIVATE
  assemble.cpp change_log.cpp engine.cpp lower_tiers.cpp memory_limit.cpp prefetcher.cpp
  tiered_context.cpp)
if(HOTROW_CUDA)
  target_sources(hotrow_cache PRIVATE assemble_kernels.cu)
endif()
