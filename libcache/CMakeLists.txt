if(NOT TARGET nlohmann_json::nlohmann_json)
  find_package(nlohmann_json 3.11 REQUIRED)
endif()
find_package(Threads REQUIRED)

add_library(hotrow_cache STATIC)
add_library(hotrow::cache ALIAS hotrow_cache)
target_include_directories(hotrow_cache
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  PRIVATE src)
target_compile_features(hotrow_cache PUBLIC cxx_std_20)
target_compile_definitions(hotrow_cache PUBLIC HOTROW_CUDA=$<BOOL:${HOTROW_CUDA}>)
target_link_libraries(hotrow_cache PUBLIC nlohmann_json::nlohmann_json Threads::Threads)
if(HOTROW_CUDA)
  target_link_libraries(hotrow_cache PUBLIC CUDA::cudart_static)
endif()

if(HOTROW_TOOLKIT OR HOTROW_PYTHON)
  add_subdirectory(src/io)
endif()

if(HOTROW_STORE)
  add_subdirectory(src/store)
endif()

add_subdirectory(src/spec)
add_subdirectory(src/memory)
add_subdirectory(src/map)
add_subdirectory(src/backing)
add_subdirectory(src/cpu)
add_subdirectory(src/reference)
add_subdirectory(src/tiers)
add_subdirectory(src/table)
add_subdirectory(src/gpu)
