/* Copies memory that may not be readable. These functions are safe in a signal handler, and leave
 * errno as it was. */
#pragma once
#include "../watch.h"
#pragma GCC visibility push(hidden)

/* Returns how many of the first bytes could be read. */
size_t copy_readable(void *to, Word from, size_t bytes);

static inline bool copy_if_readable(void *to, Word from, size_t bytes) {
    return copy_readable(to, from, bytes) == bytes;
}

#pragma GCC visibility pop
