/* These are the handlers of MPI's own allocator. */
#pragma once
#include "../watch.h"
#pragma GCC visibility push(hidden)

Handler watch_alloc_mem, watch_free_mem;

#pragma GCC visibility pop
