target_sources(hotrow_cache PRIVATE aliases.cpp arguments.cpp context.cpp plan.cpp faults.cpp table.cpp ticket.cpp)
