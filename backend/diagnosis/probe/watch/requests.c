/* Follows requests, from the call that makes one to the call that completes it.
 *
 * MPI gives one shared handle to all requests that complete at once, so a handle may stand for
 * several. */
#include "polls.h"
#include <stdlib.h>

typedef struct Request {
    Transfer transfer;
    /* The variable in which the program first kept the handle. */
    const Handle *variable;
    bool is_persistent, is_buffered, is_active;
    struct Request *next;
} Request;

/* The requests whose handles have the same hash, the oldest first. */
typedef struct {
    Request *first, *last;
} Bucket;

enum { BUCKETS = 4096, MAX_SHARERS_TRIED = 8, INLINE_REQUESTS = 16 };

static Request requests[MAX_REQUESTS];
static Request *free_list;
static int request_count;
static Bucket buckets[BUCKETS];

static Bucket *bucket_of(Handle handle) {
    return &buckets[mix(0, handle) % BUCKETS];
}

static void publish(const Request *request) {
    Operation *published = &record->requests[request - requests];
    copy_operation(published, &request->transfer.operation);
    if (!request->is_active) {
        published->kind = IDLE;
    } else if (request->is_buffered) {
        published->kind = LOCAL;
    }
}

/* Finds a request by its handle. Of several, it takes the one that was last kept in `variable`, or
 * else the oldest. */
static Request *find_request(Handle handle, const Handle *variable) {
    Request *newest = bucket_of(handle)->last;
    if (newest && newest->variable == variable &&
        (Handle)newest->transfer.operation.handle == handle) {
        return newest;
    }

    Request *oldest = NULL;
    int tried = 0;
    for (Request *request = bucket_of(handle)->first; request && tried < MAX_SHARERS_TRIED;
         request = request->next) {
        if ((Handle)request->transfer.operation.handle != handle) {
            continue;
        }
        if (request->variable == variable) {
            return request;
        }
        if (!oldest) {
            oldest = request;
        }
        tried++;
    }
    return oldest;
}

static void drop_request(Request *request) {
    Bucket *bucket = bucket_of(request->transfer.operation.handle);
    Request *previous = NULL;
    for (Request *other = bucket->first; other != request; other = other->next) {
        previous = other;
    }
    if (previous) {
        previous->next = request->next;
    } else {
        bucket->first = request->next;
    }
    if (bucket->last == request) {
        bucket->last = previous;
    }

    Operation *published = &record->requests[request - requests];
    published->kind = IDLE;
    published->handle = 0;
    request->next = free_list;
    free_list = request;
}

static void activate(Request *request) {
    request->is_active = true;
    request->transfer.operation.is_cancelled = false;
    request->transfer.operation.sequence = next_sequence();
    if (request->transfer.operation.kind == SEND) {
        count_sent(&request->transfer);
    }
    publish(request);
}

/* Returns NULL if the table is full. */
static Request *allocate_request(void) {
    if (free_list) {
        Request *request = free_list;
        free_list = request->next;
        return request;
    }
    return request_count < MAX_REQUESTS ? &requests[request_count++] : NULL;
}

HOT __attribute__((noinline)) int run_nonblocking(Call *call, Transfer *transfer) {
    int error = run(call, FOR_SOMETHING);
    if (error) {
        return error;
    }

    Request *request = allocate_request();
    if (!request) {
        /* The traffic is still counted. */
        if (transfer->operation.kind == SEND && !has_trait(call, PERSISTENT)) {
            count_sent(transfer);
        }
        lose_track(call);
        return 0;
    }
    record->header.requests = request_count;

    const Handle *variable = (Handle *)*last_argument(call);
    transfer->operation.handle = *variable;
    *request = (Request){
        .transfer = *transfer,
        .variable = variable,
        .is_persistent = has_trait(call, PERSISTENT),
        .is_buffered = has_trait(call, BUFFERED),
    };

    Bucket *bucket = bucket_of(*variable);
    if (bucket->last) {
        bucket->last->next = request;
    } else {
        bucket->first = request;
    }
    bucket->last = request;

    if (request->is_persistent) {
        publish(request);
    } else {
        activate(request);
    }
    return 0;
}

/* A request that is not known here is partitioned or a persistent collective, and matches nothing
 * that is known. */
int watch_start(Call *call) {
    int count = call->symbol->function->arity == 1 ? 1 : (int)call->args[0];
    const Handle *handles = (Handle *)*last_argument(call);
    enter(call);
    int error = run(call, FOR_SOMETHING);
    for (int i = 0; !error && i < count; i++) {
        Request *request = find_request(handles[i], &handles[i]);
        if (request) {
            activate(request);
        }
    }
    return leave(call, error);
}

static Request *request_of_first_argument(const Call *call) {
    const Handle *handle = (Handle *)call->args[0];
    return handle ? find_request(*handle, handle) : NULL;
}

int watch_cancel(Call *call) {
    enter(call);
    Request *request = request_of_first_argument(call);
    if (request && request->transfer.operation.kind == SEND) {
        lose_track(call);
    }
    if (request) {
        request->transfer.operation.is_cancelled = true;
        publish(request);
    }
    return leave(call, run(call, FOR_SOMETHING));
}

int watch_request_free(Call *call) {
    enter(call);
    Request *request = request_of_first_argument(call);
    /* The freed receive may take a message, and nobody will learn which. */
    if (request && request->is_active && request->transfer.operation.kind == RECEIVE) {
        lose_track(call);
    }
    if (request) {
        drop_request(request);
    }
    return leave(call, run(call, FOR_SOMETHING));
}

/* The requests of one call that waits or tests. MPI overwrites the handle of each that it
 * completes. */
typedef struct {
    int count;
    const Handle *variables;
    Handle *handles;
    const Status *statuses;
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
    if (!request) {
        return;
    }
    if (request->is_active && request->transfer.operation.kind == RECEIVE) {
        count_received(&request->transfer, &batch->statuses[status_index]);
    }
    request->is_active = false;
    if (request->is_persistent) {
        publish(request);
    } else {
        drop_request(request);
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
    int error = run(call, wait);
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
    batch.variables = requests_in(call.args, which);
    batch.handles = &test->handle;
    batch.statuses = (Status *)*last_argument(&call);
    end_test(&batch, &call, which, error, true);
    return error;
}

static int test_for(Call *call, enum Completion which) {
    Batch batch;
    bool has_room = begin_batch(&batch, call, which);
    int error = run_poll(call);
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
