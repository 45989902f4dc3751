/* Finds requests that are started, awaited, cancelled or freed in the wrong state. */
#include "request_states.h"

#include "violations.h"

static const char *name_of(const CallSite *site) {
    return site->function->name;
}

static Mistake misuse(const CallSite *site, const CallSite *other_site, const char *advice) {
    return (Mistake){REQUEST_MISUSE, site, other_site, advice};
}

/* An extension of MPI can make requests that the watch does not see. Returns whether one of those
 * can have got the handle of a request that has ended. */
static bool may_be_reused(Handle handle, const CallSite *origin) {
#ifdef OPEN_MPI
    (void)handle;
    Handler *handler = origin->function->handler;
    return handler != watch_send && handler != watch_receive;
#else
    /* The top two bits are 1 in the handles that all complete requests share. */
    (void)origin;
    return handle >> 30 != 1;
#endif
}

/* Returns true if the handle is only suspect. */
static COLD bool check_unknown(const Call *call, Handle handle) {
    if (handle == mpi.no_request || record->header.lost_at) {
        return false;
    }
    const CallSite *origin = origin_of_ended(handle);
    if (origin) {
        report(misuse(call->site, origin,
                      "A copy of a request is no longer valid once the request has ended."),
               "gave %s{here} a request from %s{there} that had already been completed or freed.",
               name_of(call->site), name_of(origin));
        return may_be_reused(handle, origin);
    }
    report(misuse(call->site, NULL,
                  "A request must come from a call such as MPI_Isend, or be MPI_REQUEST_NULL."),
           "gave %s{here} a request that no call had set, or that had already ended.",
           name_of(call->site));
    return true;
}

void acquit(const Call *call, bool was_suspected, int error) {
    if (was_suspected || error) {
        withdraw(REQUEST_MISUSE, call->site);
    }
}

/* This call has waited only for persistent requests that were not active, and that one has made the
 * first of them. */
static const CallSite *idle_waiter, *idle_origin;

__attribute__((noinline)) bool check_awaited(const Call *call, const Handle *variables, int count,
                                             bool is_wait) {
    Request *unstarted = NULL;
    bool has_other = false;
    for (int i = 0; i < count; i++) {
        if (variables[i] == mpi.no_request) {
            continue;
        }
        Request *request = find_request(variables[i], &variables[i]);
        if (!request) {
            return check_unknown(call, variables[i]);
        }
        if (request->is_active || request->transfer.operation.kind == LOCAL) {
            has_other = true;
        } else if (!unstarted) {
            unstarted = request;
        }
    }

    /* A program may wait for a whole pool of requests, of which it starts only some. */
    if (is_wait && unstarted && !has_other && !idle_waiter) {
        idle_waiter = call->site;
        idle_origin = unstarted->site;
    }
    return false;
}

/* Waiting for an inactive request is legal, and programs do it before they free one. So it counts
 * as a mistake only in a rank that starts none at all. */
COLD void check_idle_waits(void) {
    if (idle_waiter && !has_started_persistent && !record->header.lost_at) {
        report(misuse(idle_waiter, idle_origin,
                      "A persistent request does nothing until MPI_Start has started it."),
               "waited in %s{here} for the request from %s{there}, but never started it.",
               name_of(idle_waiter), name_of(idle_origin));
    }
}

bool check_started(const Call *call, Handle handle, const Request *request) {
    if (!request) {
        return check_unknown(call, handle);
    }
    if (record->header.lost_at) {
        return false;
    }
    if (!request->is_persistent) {
        report(misuse(call->site, request->site,
                      "Only a request from a call such as MPI_Send_init can be started."),
               "called %s{here} on the request from %s{there}, which is not persistent.",
               name_of(call->site), name_of(request->site));
    } else if (request->is_active) {
        report(misuse(call->site, request->site,
                      "Complete a persistent request, as with MPI_Wait, before it starts again."),
               "called %s{here} on the request from %s{there}, which was still active.",
               name_of(call->site), name_of(request->site));
    }
    return false;
}

/* Returns whether it is certain that the request is active, and that the call means this one. */
static bool is_surely_active(const Request *request) {
    return request->is_active && !record->header.lost_at && !shares_handle(request);
}

static COLD void report_collective(const Call *call, const Request *request) {
    report(misuse(call->site, request->site,
                  "The request of a collective cannot be freed or cancelled while it is active. "
                  "Complete it with MPI_Wait or MPI_Test."),
           "called %s{here} on the request from %s{there}.", name_of(call->site),
           name_of(request->site));
}

bool check_cancelled(const Call *call, Handle handle, const Request *request) {
    if (!request) {
        return check_unknown(call, handle);
    }
    if (request->transfer.operation.kind == COLLECTIVE && is_surely_active(request)) {
        report_collective(call, request);
    }
    return false;
}

bool check_freed(const Call *call, Handle handle, const Request *request) {
    if (!request) {
        return check_unknown(call, handle);
    }

    const Operation *operation = &request->transfer.operation;
    if (operation->kind == COLLECTIVE && !operation->is_cancelled && is_surely_active(request)) {
        report_collective(call, request);
    }
    /* A receive without data has nothing for the program to wait for. */
    bool awaits_data = operation->kind == RECEIVE && operation->bytes > 0 &&
                       !operation->is_cancelled && !request->is_known_complete;
    if (awaits_data && is_surely_active(request)) {
        report(misuse(call->site, request->site,
                      "The program can then never know when the message has arrived. Complete the "
                      "receive with MPI_Wait or MPI_Test."),
               "called %s{here} on the receive from %s{there}, which had not been completed.",
               name_of(call->site), name_of(request->site));
    }
    return false;
}
