add_library(hotrow_bench STATIC
  bench.cpp company.cpp key_batches.cpp lookups.cpp rig.cpp subject.cpp visitors.cpp writes.cpp)
target_link_libraries(hotrow_bench PUBLIC hotrow_replay PRIVATE hotrow::admin hotrow_map_tools)
if(HOTROW_CUDA)
  target_sources(hotrow_bench PRIVATE key_kernel.cu)
endif()
target_link_libraries(hotrow_cli PRIVATE hotrow_bench)
