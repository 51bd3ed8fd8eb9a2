if(NOT HOTROW_CUDA OR NOT HOTROW_PYTHON OR NOT TARGET hotrow)
  return()
endif()

find_program(HOTROW_CUOBJDUMP cuobjdump HINTS ${CUDAToolkit_BIN_DIR} REQUIRED)
add_test(NAME machine-code
         COMMAND ${Python_EXECUTABLE} -m pytest --quiet ${CMAKE_CURRENT_SOURCE_DIR}
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(machine-code PROPERTIES ENVIRONMENT
  "HOTROW_CUOBJDUMP=${HOTROW_CUOBJDUMP};HOTROW_PROGRAM=$<TARGET_FILE:hotrow>")
set_tests_properties(machine-code PROPERTIES SKIP_REGULAR_EXPRESSION "passed, [0-9]+ skipped")
