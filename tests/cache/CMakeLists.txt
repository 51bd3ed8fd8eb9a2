hotrow_add_tests(cache
  SOURCES aliases_test.cpp contract_test.cpp directory_test.cpp fork_test.cpp lifetime_test.cpp
          mailbox_test.cpp operations_test.cpp policy_test.cpp rig.cpp tickets_test.cpp
  LIBRARIES hotrow_verify
  SUITES gpu)
if(HOTROW_CUDA)
  target_sources(test-cache PRIVATE sharing_test.cpp streams_test.cpp)
endif()
