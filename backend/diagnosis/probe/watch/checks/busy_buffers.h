/* Watches the buffers of an operation from its start to its completion. The record must be locked.
 *
 * It finds a change to a buffer that MPI reads, and an access to one that MPI writes. It also finds
 * a later call whose own buffers overlap those. A handler claims a call's buffers once MPI has
 * accepted the call, and hands them back in one of two ways:
 *
 *     BusyBuffers *origin = claim_buffers(call);
 *     ...
 *     release_buffers(origin, closing_call->site);
 *
 * Every function accepts NULL for the buffers. */
#pragma once
#include "../watch.h"
#pragma GCC visibility push(hidden)

typedef struct BusyBuffers BusyBuffers;

/* Claims all that `buffers_of` gives. Returns NULL if there is nothing, or if the call is not one
 * that `is_examined`. */
BusyBuffers *claim_buffers(const Call *call);
/* Reports what the program has done to the buffers, and ends their watch. `completer` is the call
 * that has completed the operation. */
void release_buffers(BusyBuffers *buffers, const CallSite *completer);
/* Ends the watch without a check. This is for an operation whose end will not be seen. */
void forget_buffers(BusyBuffers *buffers);

/* A persistent request describes its buffers once, and claims a copy at each start. The description
 * must be forgotten in the end. */
BusyBuffers *describe_buffers(const Call *call);
BusyBuffers *claim_described(const BusyBuffers *described, const CallSite *starter);

/* Outside strict mode, only some calls from a site are examined once it has made many. The number
 * is a prime, so as not to keep in step with a loop. */
static inline bool is_examined(const CallSite *site) {
    Number calls = site->published->calls;
    return calls <= 1000 || calls % 61 == 0 || is_strict;
}

extern int busy_buffer_count;
void compare_with_busy_buffers(const Call *call);

/* Checks that a call that is about to run keeps clear of the buffers that are busy. */
static inline void check_against_busy_buffers(const Call *call) {
    if (busy_buffer_count && is_examined(call->site)) {
        compare_with_busy_buffers(call);
    }
}

#pragma GCC visibility pop
