hotrow_add_tests(replay
  SOURCES bench_test.cpp replay_test.cpp
  LIBRARIES hotrow_bench hotrow_cli
  SUITES gpu traces)
