/* Checks that the buffers of one call keep clear of each other. */
#pragma once
#include "buffers.h"
#pragma GCC visibility push(hidden)

/* The record must be locked. */
void check_overlaps(const Call *call, const Buffer *buffers, int count);

#pragma GCC visibility pop
