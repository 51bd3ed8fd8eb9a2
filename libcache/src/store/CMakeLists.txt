find_package(OpenSSL 3 REQUIRED)
find_path(HIREDIS_INCLUDE_DIR hiredis/hiredis.h REQUIRED)
find_library(HIREDIS_LIBRARY hiredis REQUIRED)

add_library(hotrow_store STATIC
  client.cpp connection.cpp expiries.cpp freshness.cpp header.cpp layout.cpp session.cpp socket.cpp
  table_load.cpp tls.cpp topology.cpp url.cpp valkey_source.cpp watcher.cpp)
add_library(hotrow::store ALIAS hotrow_store)
target_include_directories(hotrow_store PRIVATE ..)
target_include_directories(hotrow_store SYSTEM PRIVATE ${HIREDIS_INCLUDE_DIR})
target_link_libraries(hotrow_store PUBLIC hotrow::cache PRIVATE ${HIREDIS_LIBRARY} OpenSSL::SSL)
