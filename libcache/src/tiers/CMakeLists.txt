target_sources(hotrow_cache PRIVATE
  change_log.cpp engine.cpp lower_tiers.cpp prefetcher.cpp staging_table.cpp tiered_context.cpp)
