/* Checks that a buffered send has room in the buffer that MPI_Buffer_attach was given. The record
 * must be locked. */
#pragma once
#include "../watch.h"
#pragma GCC visibility push(hidden)

/* This runs before MPI's own call, and `end_buffered_send` after it. */
bool check_buffered_send(const CallSite *site, const Operation *send);
void end_buffered_send(const CallSite *site, bool was_suspected, int error);

#pragma GCC visibility pop
