target_sources(hotrow_cache PRIVATE
  batch_loader.cpp buffer.cpp copy.cpp cores.cpp device.cpp fork.cpp gather.cpp host_table.cpp
  mapped_file.cpp residency.cpp stager.cpp)
if(HOTROW_CUDA)
  target_sources(hotrow_cache PRIVATE row_mover.cu)
endif()
