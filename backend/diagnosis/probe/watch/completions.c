/* Follows the calls that wait for requests or test them. */
#include "checks/request_states.h"
#include "polls.h"
#include <stdlib.h>

enum { INLINE_REQUESTS = 16, CHECKED_TESTS = 16 };

/* The requests of one call that waits or tests. MPI overwrites the handle of each that it
 * completes. */
typedef struct {
    int count;
    const Handle *variables;
    Handle *handles;
    const Status *statuses;
    const CallSite *site;
    void *allocated;
    Handle inline_handles[INLINE_REQUESTS];
    Status inline_statuses[INLINE_REQUESTS];
} Batch;

/* Copies the call's handles into the batch. The call's last argument gets one status, or one for
 * each request. If there is no memory, this returns false and the batch is empty. */
static inline bool fill_batch(Batch *batch, Call *call, int count, Word variables,
                              bool has_status_for_each) {
    // cppcheck-suppress ctuuninitvar ; only its address is taken
    Status *spare = batch->inline_statuses;
    batch->allocated = NULL;
    batch->site = call->site;
    batch->variables = (Handle *)variables;
    batch->handles = batch->inline_handles;
    batch->count = variables && count > 0 ? count : 0;
    if (batch->count > INLINE_REQUESTS) {
        batch->allocated = malloc(count * (sizeof(Status) + sizeof(Handle)));
        spare = batch->allocated;
        if (!spare) {
            batch->count = 0;
            return false;
        }
        batch->handles = (Handle *)(spare + count);
    }
    for (int i = 0; i < batch->count; i++) {
        batch->handles[i] = ((volatile const Handle *)variables)[i];
    }
    batch->statuses =
        has_status_for_each && !batch->count ? NULL : status_in(last_argument(call), spare);
    return true;
}

static void complete(const Batch *batch, int i, int status_index) {
    bool is_real = i >= 0 && i < batch->count && batch->handles[i] != mpi.no_request;
    Request *request = is_real ? find_request(batch->handles[i], &batch->variables[i]) : NULL;
    if (request) {
        complete_request(request, &batch->statuses[status_index], batch->site);
    }
}

/* Completes the requests that a call has reported. After its requests, a call for ONE_OF has the
 * index of the one that completed, and a call for SOME has their count and their indices. */
static inline void complete_reported(const Batch *batch, const Call *call, enum Completion which) {
    if (which == ONE_OF) {
        complete(batch, *(int *)call->args[2], 0);
    } else if (which == SOME) {
        for (int done = 0; done < *(int *)call->args[2]; done++) {
            complete(batch, ((int *)call->args[3])[done], done);
        }
    } else {
        for (int i = 0; i < batch->count; i++) {
            complete(batch, i, i);
        }
    }
}

static inline bool begin_batch(Batch *batch, Call *call, enum Completion which) {
    const Word *args = call->args;
    return fill_batch(batch, call, request_count_in(args, which), (Word)requests_in(args, which),
                      which == ALL || which == SOME);
}

static int wait_for(Call *call, enum Completion which) {
    Batch batch;
    bool has_room = begin_batch(&batch, call, which);
    enter(call);
    if (!has_room) {
        lose_track(call);
    }

    int awaited = 0;
    int i = 0;
    for (; i < batch.count && awaited < MAX_AWAITED; i++) {
        if (batch.handles[i] != mpi.no_request) {
            record->awaited[awaited++] = batch.handles[i];
        }
    }
    record->header.awaited = awaited;

    enum Wait wait = FOR_ALL;
    if (i < batch.count) {
        /* The record has no room for all of the handles. */
        wait = FOR_SOMETHING;
    } else if (which == ONE_OF || which == SOME) {
        wait = FOR_ONE;
    }
    bool is_suspect =
        is_examined(call->site) && check_awaited(call, batch.variables, batch.count, true);
    int error = run(call, wait);
    acquit(call, is_suspect, error);
    if (!error) {
        complete_reported(&batch, call, which);
    }
    if (batch.allocated) {
        free(batch.allocated);
    }
    return leave(call, error);
}

static inline void end_test(const Batch *batch, const Call *call, enum Completion which, int error,
                            bool has_room) {
    bool has_found = !error && found_in(call->args, which) > 0;
    /* MPI_Testany and MPI_Test also say yes when there was nothing to wait for. */
    if (has_found && which == ONE_OF) {
        has_found = *(int *)call->args[2] != UNDEFINED;
    } else if (has_found && which == SINGLE) {
        has_found = batch->count && batch->handles[0] != mpi.no_request;
    }
    if (has_found || error || !has_room) {
        enter_found();
        if (error || !has_room) {
            lose_track(call);
        } else {
            complete_reported(batch, call, which);
        }
        unlock();
    }
}

COLD int end_quick_test(Symbol *symbol, QuickTest *test, enum Completion which, int error) {
    Call call = {.symbol = symbol};
    __builtin_memcpy(call.args, test->args, sizeof test->args);
    Batch batch;
    batch.count = 1;
    batch.site = symbol->last_poller;
    batch.variables = requests_in(call.args, which);
    batch.handles = &test->handle;
    batch.statuses = (Status *)*last_argument(&call);
    end_test(&batch, &call, which, error, true);
    return error;
}

static COLD int run_checked_test(Call *call, const Batch *batch) {
    lock();
    bool is_suspect = check_awaited(call, batch->variables, batch->count, false);
    unlock();
    int error = run_poll(call);
    lock();
    acquit(call, is_suspect, error);
    unlock();
    return error;
}

static int test_for(Call *call, enum Completion which) {
    Batch batch;
    bool has_room = begin_batch(&batch, call, which);
    bool is_checked = is_strict || call->site->published->calls < CHECKED_TESTS;
    int error = is_checked ? run_checked_test(call, &batch) : run_poll(call);
    end_test(&batch, call, which, error, has_room);
    if (batch.allocated) {
        free(batch.allocated);
    }
    return error;
}

HOT int watch_wait(Call *call) {
    return wait_for(call, SINGLE);
}

HOT int watch_wait_all(Call *call) {
    return wait_for(call, ALL);
}

HOT int watch_wait_any(Call *call) {
    return wait_for(call, ONE_OF);
}

HOT int watch_wait_some(Call *call) {
    return wait_for(call, SOME);
}

HOT int watch_test(Call *call) {
    return test_for(call, SINGLE);
}

HOT int watch_test_all(Call *call) {
    return test_for(call, ALL);
}

HOT int watch_test_any(Call *call) {
    return test_for(call, ONE_OF);
}

HOT int watch_test_some(Call *call) {
    return test_for(call, SOME);
}
