find_package(LibArchive REQUIRED)

hotrow_add_tests(traces
  SOURCES binary_test.cpp commands_test.cpp layout_test.cpp lists_test.cpp nested_test.cpp
          text_test.cpp workload_test.cpp
  LIBRARIES hotrow_cli LibArchive::LibArchive
  SUITES gpu traces)
if(HOTROW_CUDA)
  target_sources(test-traces PRIVATE generator_test.cu)
endif()

# Always compiled, so that it cannot rot; linked only where Clang provides libFuzzer.
option(HOTROW_FUZZERS "Build fuzz-parsers; see docs/traces.md" OFF)
find_package(zstd REQUIRED)
add_library(fuzz_parsers OBJECT fuzz_parsers.cpp)
target_include_directories(fuzz_parsers PRIVATE ${PROJECT_SOURCE_DIR}/libcache/src)
target_link_libraries(fuzz_parsers PUBLIC hotrow_trace zstd::libzstd)
if(HOTROW_FUZZERS)
  add_executable(fuzz-parsers)
  target_link_libraries(fuzz-parsers PRIVATE fuzz_parsers)
  target_link_options(fuzz-parsers PRIVATE -fsanitize=fuzzer)
endif()
