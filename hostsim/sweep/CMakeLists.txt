add_library(hotrow_sweep STATIC
  belady.cpp classic.cpp curves.cpp oversized.cpp plot.cpp sample.cpp sweep.cpp tune.cpp)
target_link_libraries(hotrow_sweep PUBLIC hotrow_replay)
target_link_libraries(hotrow_cli PUBLIC hotrow_sweep)
