find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
             OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 2.12 CONFIG REQUIRED)
find_package(dlpack REQUIRED)

# Debian's pyconfig.h includes one from /usr/include, where a compiler with a sysroot does not look.
list(GET Python_INCLUDE_DIRS 0 python_headers)
cmake_path(GET python_headers PARENT_PATH beside_python_headers)
add_compile_options(-idirafter${beside_python_headers})

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
# The domain keeps our translation of exceptions away from other packages that use nanobind.
nanobind_add_module(_core STABLE_ABI NB_DOMAIN hotrow NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(_core PRIVATE hotrow::admin dlpack::dlpack)
if(HOTROW_STORE)
  target_link_libraries(_core PRIVATE hotrow::store)
endif()
set_source_files_properties(src/store.cpp PROPERTIES
  COMPILE_DEFINITIONS HOTROW_STORE=$<BOOL:${HOTROW_STORE}>)

if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION hotrow)
  # A wheel runs where the C++ library is older than the compiler's, and beside PyTorch's CUDA.
  target_link_options(_core PRIVATE -static-libstdc++ LINKER:--exclude-libs,ALL)
  # The shared yaml-cpp would bring a second C++ library; with every symbol taken, it is dropped.
  if(DEFINED ENV{HOTROW_STATIC_PREFIX})
    target_link_options(_core PRIVATE
      LINKER:--as-needed,--whole-archive,$ENV{HOTROW_STATIC_PREFIX}/lib/libyaml-cpp.a,--no-whole-archive)
  endif()
  return()
endif()

# Otherwise the package is imported from the build folder, with PYTHONPATH=build/python.
set(package ${PROJECT_BINARY_DIR}/python/hotrow)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/hotrow
     hotrow/*.py hotrow/torch)
foreach(entry IN LISTS entries)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/hotrow/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
