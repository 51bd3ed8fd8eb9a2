hotrow_add_tests(memory SOURCES cores_test.cpp fork_test.cpp memory_test.cpp SUITES gpu)
