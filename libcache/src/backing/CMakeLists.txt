target_sources(hotrow_cache PRIVATE mailbox_server.cpp thread_budget.cpp thread_pool.cpp)
