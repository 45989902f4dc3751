/* The table of a rank's requests. The record must be locked. */
#pragma once
#include "checks/busy_buffers.h"
#pragma GCC visibility push(hidden)

typedef struct Request {
    Transfer transfer;
    /* The call that made the request, and the variable in which the program first kept it. */
    const CallSite *site;
    const Handle *variable;
    bool is_persistent, is_buffered, is_active, was_started;
    /* MPI_Request_get_status has told the program that the operation is complete. */
    bool is_known_complete;
    /* This is a call that waited for the request before its first start, and for nothing else. */
    const CallSite *idle_waiter;
    /* A persistent request has its buffers described even while it is not active. */
    BusyBuffers *busy, *described;
    /* These lead to the next request of the bucket, and to its next with busy buffers. */
    struct Request *next, *next_busy;
} Request;

/* Finds a request by its handle. Of several, it takes the one that was last kept in `variable`, or
 * else the oldest. */
Request *find_request(Handle handle, const Handle *variable);
/* Returns whether another request has the same handle. */
bool shares_handle(const Request *request);
/* Returns the call that made a request which has ended lately, or NULL. */
const CallSite *origin_of_ended(Handle handle);
void complete_request(Request *request, const Status *status, const CallSite *completer);
/* This runs the checks that are due at MPI_Finalize. */
void check_remaining_requests(void);

/* Adds the request that a call has just made, for an operation that no message matches. It leaves
 * the call's buffers to its caller, and returns NULL if there is no room. */
Request *add_other_request(Call *call);
/* Keeps buffers busy until the request completes, or until they are forgotten. */
void hold_buffers(Request *request, BusyBuffers *busy);
void forget_buffers_of_request(Handle handle);

#pragma GCC visibility pop
