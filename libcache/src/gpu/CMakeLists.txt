target_sources(hotrow_cache PRIVATE layout.cpp)
if(HOTROW_CUDA)
  target_sources(hotrow_cache PRIVATE
    device_cache.cpp engine.cpp host_metadata.cpp journal.cpp launcher.cpp router.cpp shape.cpp
    ticket.cpp workspace.cpp
    fetch/collect.cu fetch/fetch.cu
    commit/control.cu commit/erase.cu commit/lookup.cu commit/small_lookup.cu commit/write.cu)
endif()
