hotrow_add_tests(cli SOURCES outputs_test.cpp LIBRARIES hotrow_cli)
