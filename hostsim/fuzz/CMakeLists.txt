add_library(hotrow_fuzz STATIC
  case_file.cpp data.cpp fuzz.cpp generate.cpp key_source.cpp recycling_allocator.cpp run_case.cpp
  shrink.cpp tiers_case.cpp)
target_link_libraries(hotrow_fuzz PUBLIC hotrow_verify hotrow::io)
target_link_libraries(hotrow_cli PRIVATE hotrow_fuzz)
