target_sources(hotrow_cache PRIVATE chunk_mover.cpp host_threads.cpp layout.cpp stager.cpp)
if(HOTROW_CUDA)
  target_sources(hotrow_cache PRIVATE
    device_cache.cpp engine.cpp host_metadata.cpp journal.cpp launcher.cpp router.cpp shape.cpp
    kernels/control.cu kernels/erase.cu kernels/lookup.cu kernels/small_lookup.cu kernels/write.cu)
endif()
