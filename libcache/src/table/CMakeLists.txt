target_sources(hotrow_cache PRIVATE aliases.cpp arguments.cpp context.cpp plan.cpp table.cpp)
