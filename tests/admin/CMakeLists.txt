# Always compiled, so that it cannot rot; linked only where Clang provides libFuzzer.
add_library(fuzz_commands OBJECT fuzz_commands.cpp)
target_include_directories(fuzz_commands PUBLIC ${PROJECT_SOURCE_DIR}/admin/src)
target_link_libraries(fuzz_commands PUBLIC hotrow::admin)
if(HOTROW_FUZZERS)
  add_executable(fuzz-commands)
  target_link_libraries(fuzz-commands PRIVATE fuzz_commands)
  target_link_options(fuzz-commands PRIVATE -fsanitize=fuzzer)
endif()

hotrow_add_tests(admin
  SOURCES access_test.cpp commands_test.cpp files_test.cpp processes_test.cpp server_test.cpp
  LIBRARIES fuzz_commands hotrow_cli
  SUITES gpu)
