hotrow_add_tests(spec SOURCES config_test.cpp definitions_test.cpp includes_test.cpp printable_test.cpp)
