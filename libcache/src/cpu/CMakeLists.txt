target_sources(hotrow_cache PRIVATE
  partitioner.cpp directory.cpp engine.cpp host_policy.cpp row_store.cpp simulator.cpp worklist.cpp)
