/* Lists the basic datatypes that make up one element of a datatype. The record must be locked. */
#pragma once
#include "../watch.h"
#pragma GCC visibility push(hidden)

/* Fills in `blocks`, `block_count`, `has_all_blocks` and `has_byte_offsets`. */
void list_blocks(Handle type, BufferUse *use);

#pragma GCC visibility pop
