/* Takes checksums of the program's memory, which may have been freed or may be on a GPU. */
#pragma once
#include "footprints.h"
#pragma GCC visibility push(hidden)

/* These stand for no checksum. No memory has either as its own. */
enum { NOT_SUMMED = 0, UNREADABLE = 1 };

/* Reads about `allowance` bytes at most. Of a larger footprint, it reads the edges and a sample. */
uint64_t checksum_of(const Footprint *footprint, Number allowance);

#pragma GCC visibility pop
