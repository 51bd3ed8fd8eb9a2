add_library(hotrow_soak STATIC soak.cpp usage.cpp version_oracle.cpp worker.cpp)
target_link_libraries(hotrow_soak PUBLIC hotrow_bench hotrow_verify PRIVATE hotrow::admin)
target_link_libraries(hotrow_cli PRIVATE hotrow_soak)
