/* The table of a rank's requests. The record must be locked. */
#pragma once
#include "checks/busy_buffers.h"
#pragma GCC visibility push(hidden)

typedef struct Request {
    Transfer transfer;
    /* The call that made the request, and the variable in which the program first kept it. */
    const CallSite *site;
    const Handle *variable;
    bool is_persistent, is_buffered, is_active;
    /* MPI_Request_get_status has told the program that the operation is complete. */
    bool is_known_complete;

    /* A persistent request has its buffers described even while it is not active. */
    BusyBuffers *busy, *described;
    /* These lead to the request's neighbours in its bucket, and to the next with busy buffers. */
    struct Request *previous, *next, *next_busy;
} Request;

/* The rank has started a persistent request. */
extern bool has_started_persistent;

/* Finds a request by its handle. Of several, it takes the one that was last kept in `variable`, or
 * else the oldest. */
Request *find_request(Handle handle, const Handle *variable);
/* Returns whether another request has the same handle. */
bool shares_handle(const Request *request);
/* Returns the call that made a request which has ended lately, or NULL. */
const CallSite *origin_of_ended(Handle handle);
void complete_request(Request *request, const Status *status, const CallSite *completer);

/* Adds the request that a call has just made, for an operation that no message matches. It leaves
 * the call's buffers to its caller, and returns NULL if there is no room. */
Request *add_other_request(Call *call);
/* Keeps buffers busy until the request completes, or until they are forgotten. */
void hold_buffers(Request *request, BusyBuffers *busy);
void forget_buffers_of_request(Handle handle);

#pragma GCC visibility pop
