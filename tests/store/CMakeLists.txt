hotrow_add_tests(store
  SOURCES tickets_test.cpp tiers_test.cpp ../cache/rig.cpp
  LIBRARIES hotrow_cli hotrow_verify hotrow_admin_client
  SUITES gpu)
if(HOTROW_STORE)
  target_sources(test-store PRIVATE commands_test.cpp expiry_test.cpp fork_test.cpp header_test.cpp
                 server.cpp valkey_test.cpp valkey_tickets_test.cpp)
  target_include_directories(test-store SYSTEM PRIVATE ${HIREDIS_INCLUDE_DIR})
  find_package(OpenSSL 3 REQUIRED)
  target_link_libraries(test-store PRIVATE OpenSSL::SSL)
  add_test(NAME store-valkey COMMAND test-store --test-suite=valkey
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(store-valkey PROPERTIES SKIP_RETURN_CODE 77)
  add_executable(time-fetch EXCLUDE_FROM_ALL time_fetch.cpp)
  target_link_libraries(time-fetch PRIVATE hotrow::store)
endif()
