target_sources(hotrow_cache PRIVATE
  dealer.cpp directory.cpp engine.cpp ledger.cpp row_store.cpp simulator.cpp worklist.cpp)
