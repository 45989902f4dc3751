/* Checks that a request's state allows what a call does with it. The record must be locked, and the
 * checks run before MPI's own call. A request may be NULL, if its handle is not in the table. */
#pragma once
#include "../requests.h"
#pragma GCC visibility push(hidden)

/* Checks the handles of a call that waits or tests. Returns true if it has found one that is
 * unknown. That is a mistake only if MPI cannot get past it, so `acquit` must follow the call. */
bool check_awaited(const Call *call, const Handle *variables, int count, bool is_wait);
/* These three return the same. */
bool check_started(const Call *call, Handle handle, const Request *request);
bool check_cancelled(const Call *call, Handle handle, const Request *request);
bool check_freed(const Call *call, Handle handle, const Request *request);

/* Takes back what the call was only suspected of, and what MPI has returned as an error. */
void acquit(const Call *call, bool was_suspected, int error);

/* Checks at MPI_Finalize that the rank has not forgotten to start its persistent requests. */
void check_idle_waits(void);

#pragma GCC visibility pop
