find_package(LibArchive REQUIRED)
find_package(ZLIB REQUIRED)
find_package(zstd REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp ../workload/*.cpp)
add_library(hotrow_trace STATIC ${sources})
target_include_directories(hotrow_trace PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(hotrow_trace
  PUBLIC hotrow::io
  PRIVATE Boost::headers LibArchive::LibArchive ZLIB::ZLIB zstd::libzstd)
target_compile_definitions(hotrow_trace PUBLIC HOTROW_ARROW=$<BOOL:${HOTROW_ARROW}>)

if(HOTROW_ARROW)
  find_package(Arrow REQUIRED)
  find_package(Parquet REQUIRED)
  file(GLOB arrow_sources CONFIGURE_DEPENDS arrow/*.cpp)
  target_sources(hotrow_trace PRIVATE ${arrow_sources})
  target_link_libraries(hotrow_trace PRIVATE Arrow::arrow_shared Parquet::parquet_shared)
endif()
