if(NOT HOTROW_CUDA OR NOT HOTROW_PYTHON OR NOT TARGET hotrow)
  return()
endif()

# The library's kernels once more, for the shipped architectures that this build leaves out.
list(TRANSFORM HOTROW_SHIPPED_ARCHITECTURES REPLACE "-real" "" OUTPUT_VARIABLE shipped)
list(TRANSFORM CMAKE_CUDA_ARCHITECTURES REPLACE "-real" "" OUTPUT_VARIABLE built)
set(others ${shipped})
list(REMOVE_ITEM others ${built})
set(binaries $<TARGET_FILE:hotrow>)
if(others)
  get_target_property(kernels hotrow_cache SOURCES)
  list(FILTER kernels INCLUDE REGEX "\\.cu$")
  list(TRANSFORM others APPEND -real)
  add_library(hotrow_other_kernels STATIC ${kernels})
  target_include_directories(hotrow_other_kernels PRIVATE ${PROJECT_SOURCE_DIR}/libcache/src)
  target_link_libraries(hotrow_other_kernels PRIVATE hotrow::cache)
  set_target_properties(hotrow_other_kernels PROPERTIES CUDA_ARCHITECTURES "${others}")
  string(APPEND binaries :$<TARGET_FILE:hotrow_other_kernels>)
endif()

list(JOIN shipped , shipped)
find_program(HOTROW_CUOBJDUMP cuobjdump HINTS ${CUDAToolkit_BIN_DIR} REQUIRED)
add_test(NAME machine-code
         COMMAND ${Python_EXECUTABLE} -m pytest --quiet ${CMAKE_CURRENT_SOURCE_DIR}
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(machine-code PROPERTIES ENVIRONMENT
  "HOTROW_CUOBJDUMP=${HOTROW_CUOBJDUMP};HOTROW_BINARIES=${binaries};HOTROW_ARCHITECTURES=${shipped}")
