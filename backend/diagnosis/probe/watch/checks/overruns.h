/* Checks that a buffer lies within the memory that was allocated for it. */
#pragma once
#include "buffers.h"
#pragma GCC visibility push(hidden)

/* This asks the known blocks of the heap, or AddressSanitizer if the program was built with that.
 * The record must be locked. */
void check_allocation(const Call *call, const Buffer *buffer);

#pragma GCC visibility pop
