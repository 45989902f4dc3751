/* Describes the memory that a call hands to MPI, for the checks that are about buffers. */
#pragma once
#include "../watch.h"
#pragma GCC visibility push(hidden)

enum { MAX_BUFFERS = 3 };

typedef struct {
    /* The words for it in a sentence, such as "send buffer" or "origin buffer". */
    const char *name;
    /* The position of the buffer among the call's arguments, counted from 0. */
    int position;
    const char *address;
    /* This is MPI_BYTE for packed data, for the memory of a window, and for MPI_Alltoallw, whose
     * blocks have types of their own. `count` is then in bytes. */
    Handle type;
    /* The number of elements that the call covers. The root of MPI_Gather covers its count once for
     * each rank, and MPI_Gatherv covers all up to the end of its last block. */
    Number count;
    /* The call may touch the bytes from `start` to just before `end`. */
    const char *start, *end;
    /* It touches every one of those bytes. */
    bool is_dense;
    /* MPI writes to the buffer. */
    bool is_written;
} Buffer;

/* Fills in the buffers of a call, and returns their number. The record must be locked.
 *
 * It leaves out a buffer that the call does not touch on this rank: one that is empty, is
 * MPI_IN_PLACE, matters only at the root, or goes to or from MPI_PROC_NULL. It also leaves out one
 * whose arguments are invalid. */
int buffers_of(const Call *call, Buffer buffers[MAX_BUFFERS]);

#pragma GCC visibility pop
