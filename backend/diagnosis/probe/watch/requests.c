/* Requests, from the call that makes one to the call that completes it.
 *
 * MPI gives one shared handle to all requests that complete at once, so a handle may stand for several. */
#include "polls.h"
#include <stdlib.h>

typedef struct Request {
    Transfer transfer;
    /* Where the program first kept the handle. */
    const Handle *variable;
    bool is_persistent, is_buffered, is_active;
    struct Request *next;
} Request;

typedef struct {
    Request *first, *last;
} Chain;

enum { CHAINS = 4096, SHARERS_TRIED = 8, FEW = 16 };

static Request requests[MAX_REQUESTS], *unused;
static int request_count;
static Chain chains[CHAINS];

static Chain *chain_of(Handle handle) { return &chains[mix(0, handle) % CHAINS]; }

static void publish(const Request *request) {
    Operation *shown = &record->requests[request - requests];
    copy_operation(shown, &request->transfer.shown);
    shown->kind = !request->is_active ? IDLE : request->is_buffered ? LOCAL : request->transfer.shown.kind;
}

/* Of several, the one that was last kept in `variable`, or else the oldest. */
static Request *find(Handle handle, const Handle *variable) {
    Request *oldest = NULL, *newest = chain_of(handle)->last;
    if (newest && newest->variable == variable && (Handle)newest->transfer.shown.request == handle)
        return newest;
    int tried = 0;
    for (Request *request = chain_of(handle)->first; request && tried < SHARERS_TRIED; request = request->next) {
        if ((Handle)request->transfer.shown.request != handle)
            continue;
        if (request->variable == variable)
            return request;
        oldest = tried++ ? oldest : request;
    }
    return oldest;
}

static void drop(Request *request) {
    Chain *chain = chain_of(request->transfer.shown.request);
    Request *before = NULL;
    for (Request *at = chain->first; at != request; at = at->next)
        before = at;
    *(before ? &before->next : &chain->first) = request->next;
    chain->last = chain->last == request ? before : chain->last;
    Operation *shown = &record->requests[request - requests];
    shown->kind = IDLE, shown->request = 0;
    request->next = unused;
    unused = request;
}

static void activate(Request *request) {
    request->is_active = true;
    request->transfer.shown.is_cancelled = false;
    request->transfer.shown.sequence = next_sequence();
    if (request->transfer.shown.kind == SEND)
        count_sent(&request->transfer);
    publish(request);
}

HOT __attribute__((noinline)) int run_nonblocking(Call *call, Transfer *transfer) {
    int error = run(call, FOR_SOMETHING);
    if (error)
        return error;
    Request *request = unused ? unused : request_count < MAX_REQUESTS ? &requests[request_count++] : NULL;
    if (!request) {
        /* The traffic is still counted. */
        if (transfer->shown.kind == SEND && !has(call, PERSISTENT))
            count_sent(transfer);
        lose_track(call);
        return 0;
    }
    unused = request->next;
    record->header.requests = request_count;
    const Handle *variable = (Handle *)*last_argument(call);
    transfer->shown.request = *variable;
    *request = (Request){*transfer, variable, has(call, PERSISTENT), has(call, BUFFERED), false, NULL};
    Chain *chain = chain_of(*variable);
    *(chain->last ? &chain->last->next : &chain->first) = request;
    chain->last = request;
    (request->is_persistent ? publish(request) : activate(request));
    return 0;
}

/* One that is not known here is partitioned or a persistent collective, and matches nothing that is. */
int watch_start(Call *call) {
    int count = call->symbol->function->arity == 1 ? 1 : (int)call->args[0];
    const Handle *handles = (Handle *)*last_argument(call);
    enter(call);
    int error = run(call, FOR_SOMETHING);
    for (int at = 0; !error && at < count; at++) {
        Request *request = find(handles[at], &handles[at]);
        if (request)
            activate(request);
    }
    return leave(call, error);
}

static Request *first_argument(const Call *call) {
    const Handle *handle = (Handle *)call->args[0];
    return handle ? find(*handle, handle) : NULL;
}

int watch_cancel(Call *call) {
    enter(call);
    Request *request = first_argument(call);
    if (request && request->transfer.shown.kind == SEND)
        lose_track(call);
    if (request) {
        request->transfer.shown.is_cancelled = true;
        publish(request);
    }
    return leave(call, run(call, FOR_SOMETHING));
}

int watch_request_free(Call *call) {
    enter(call);
    Request *request = first_argument(call);
    /* It may take a message, and nobody will learn which. */
    if (request && request->is_active && request->transfer.shown.kind == RECEIVE)
        lose_track(call);
    if (request)
        drop(request);
    return leave(call, run(call, FOR_SOMETHING));
}

/* The requests of one call that waits or tests. MPI overwrites the handle of each that it completes. */
typedef struct {
    int count;
    const Handle *variables;
    Handle *handles;
    const Status *statuses;
    void *allocated;
    Handle few_handles[FEW];
    Status few_statuses[FEW];
} Batch;

/* The call's last argument gets one status, or one for each. If there is no room, the batch is empty. */
static inline bool gather(Batch *batch, Call *call, int count, Word variables, bool has_status_for_each) {
    // cppcheck-suppress ctuuninitvar ; only its address is taken
    Status *spare = batch->few_statuses;
    batch->allocated = NULL;
    batch->variables = (Handle *)variables;
    batch->handles = batch->few_handles;
    batch->count = variables && count > 0 ? count : 0;
    if (batch->count > FEW) {
        spare = batch->allocated = malloc(count * (sizeof(Status) + sizeof(Handle)));
        if (!spare) {
            batch->count = 0;
            return false;
        }
        batch->handles = (Handle *)(spare + count);
    }
    for (int at = 0; at < batch->count; at++)
        batch->handles[at] = ((volatile const Handle *)variables)[at];
    batch->statuses = has_status_for_each && !batch->count ? NULL : status_in(last_argument(call), spare);
    return true;
}

static void complete(const Batch *batch, int at, int status_at) {
    bool is_real = at >= 0 && at < batch->count && batch->handles[at] != mpi.no_request;
    Request *request = is_real ? find(batch->handles[at], &batch->variables[at]) : NULL;
    if (!request)
        return;
    if (request->is_active && request->transfer.shown.kind == RECEIVE)
        count_received(&request->transfer, &batch->statuses[status_at]);
    request->is_active = false;
    (request->is_persistent ? publish(request) : drop(request));
}

/* All of these have, after their requests, the index or the count and indices of those that completed. */
static inline void complete_those(const Batch *batch, const Call *call, enum Which which) {
    if (which == ONE_OF)
        complete(batch, *(int *)call->args[2], 0);
    else if (which == SOME)
        for (int done = 0; done < *(int *)call->args[2]; done++)
            complete(batch, ((int *)call->args[3])[done], done);
    else
        for (int at = 0; at < batch->count; at++)
            complete(batch, at, at);
}

static inline bool gather_for(Batch *batch, Call *call, enum Which which) {
    const Word *args = call->args;
    return gather(batch, call, request_count_in(args, which), (Word)requests_in(args, which), which == ALL || which == SOME);
}

static int wait_for(Call *call, enum Which which) {
    Batch batch;
    bool has_room = gather_for(&batch, call, which);
    int awaited = 0, at = 0;
    enter(call);
    if (!has_room)
        lose_track(call);
    for (; at < batch.count && awaited < MAX_AWAITED; at++)
        if (batch.handles[at] != mpi.no_request)
            record->awaited[awaited++] = batch.handles[at];
    record->header.awaited = awaited;
    int error = run(call, at < batch.count ? FOR_SOMETHING : which == ONE_OF || which == SOME ? FOR_ONE : FOR_ALL);
    if (!error)
        complete_those(&batch, call, which);
    if (batch.allocated)
        free(batch.allocated);
    return leave(call, error);
}

static inline void end_test(const Batch *batch, const Call *call, enum Which which, int error, bool has_room) {
    bool has_found = !error && found_in(call->args, which) > 0;
    /* Both also say yes when there was nothing to wait for. */
    if (has_found && which == ONE_OF)
        has_found = *(int *)call->args[2] != UNDEFINED;
    else if (has_found && which == THE_ONE)
        has_found = batch->count && batch->handles[0] != mpi.no_request;
    if (has_found || error || !has_room) {
        enter_found();
        (error || !has_room ? lose_track(call) : complete_those(batch, call, which));
        unlock();
    }
}

COLD int end_quick_test(Symbol *symbol, QuickTest *test, enum Which which, int error) {
    Call call = {symbol};
    __builtin_memcpy(call.args, test->args, sizeof test->args);
    Batch batch;
    batch.count = 1;
    batch.variables = requests_in(call.args, which);
    batch.handles = &test->handle;
    batch.statuses = (Status *)*last_argument(&call);
    end_test(&batch, &call, which, error, true);
    return error;
}

static int test_for(Call *call, enum Which which) {
    Batch batch;
    bool has_room = gather_for(&batch, call, which);
    int error = run_poll(call);
    end_test(&batch, call, which, error, has_room);
    if (batch.allocated)
        free(batch.allocated);
    return error;
}

HOT int watch_wait(Call *call) { return wait_for(call, THE_ONE); }
HOT int watch_wait_all(Call *call) { return wait_for(call, ALL); }
HOT int watch_wait_any(Call *call) { return wait_for(call, ONE_OF); }
HOT int watch_wait_some(Call *call) { return wait_for(call, SOME); }
HOT int watch_test(Call *call) { return test_for(call, THE_ONE); }
HOT int watch_test_all(Call *call) { return test_for(call, ALL); }
HOT int watch_test_any(Call *call) { return test_for(call, ONE_OF); }
HOT int watch_test_some(Call *call) { return test_for(call, SOME); }
