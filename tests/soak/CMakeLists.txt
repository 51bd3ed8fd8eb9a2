hotrow_add_tests(soak SOURCES soak_test.cpp LIBRARIES hotrow_cli hotrow_soak SUITES gpu)
