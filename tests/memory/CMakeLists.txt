hotrow_add_tests(memory SOURCES cores_test.cpp fork_test.cpp memory_test.cpp SUITES gpu)
if(HOTROW_CUDA)
  target_sources(test-memory PRIVATE device_test.cpp)
endif()
