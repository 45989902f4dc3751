/* Follows requests, from the call that makes one to the call that completes it.
 *
 * MPI gives one shared handle to all requests that complete at once, so a handle may stand for
 * several. */
#include "requests.h"
#include "checks/attached_buffer.h"
#include "checks/request_states.h"

/* The requests whose handles have the same hash, the oldest first. */
typedef struct {
    Request *first, *last;
    /* Those of them whose buffers are busy, in any order. */
    Request *first_busy;
    /* The handle and the origin of the one that ended last. */
    Handle ended;
    const CallSite *ended_origin;
} Bucket;

enum { BUCKETS = 4096, MAX_SHARERS_TRIED = 8 };

bool has_started_persistent;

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

Request *find_request(Handle handle, const Handle *variable) {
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

bool shares_handle(const Request *request) {
    Number handle = request->transfer.operation.handle;
    for (const Request *other = bucket_of(handle)->first; other; other = other->next) {
        if (other != request && other->transfer.operation.handle == handle) {
            return true;
        }
    }
    return false;
}

const CallSite *origin_of_ended(Handle handle) {
    const Bucket *bucket = bucket_of(handle);
    return bucket->ended == handle ? bucket->ended_origin : NULL;
}

void hold_buffers(Request *request, BusyBuffers *busy) {
    if (busy) {
        Bucket *bucket = bucket_of(request->transfer.operation.handle);
        request->busy = busy;
        request->next_busy = bucket->first_busy;
        bucket->first_busy = request;
    }
}

/* Hands back the buffers of all requests with this one's handle, since the program may mean any of
 * them. Without a completer they are not checked. */
static void hand_back_buffers(const Request *request, const CallSite *completer) {
    Number handle = request->transfer.operation.handle;
    Request **link = &bucket_of(handle)->first_busy;
    while (*link) {
        Request *holder = *link;
        if (holder->transfer.operation.handle != handle) {
            link = &holder->next_busy;
            continue;
        }
        *link = holder->next_busy;
        if (completer) {
            release_buffers(holder->busy, completer);
        } else {
            forget_buffers(holder->busy);
        }
    }
}

static void drop_request(Request *request) {
    Bucket *bucket = bucket_of(request->transfer.operation.handle);
    if (request->previous) {
        request->previous->next = request->next;
    } else {
        bucket->first = request->next;
    }
    if (request->next) {
        request->next->previous = request->previous;
    } else {
        bucket->last = request->previous;
    }

    bucket->ended = request->transfer.operation.handle;
    bucket->ended_origin = request->site;

    Operation *published = &record->requests[request - requests];
    published->kind = IDLE;
    published->handle = 0;
    request->next = free_list;
    free_list = request;
}

static void activate(Request *request) {
    request->is_active = true;
    request->is_known_complete = false;
    request->transfer.operation.is_cancelled = false;
    request->transfer.operation.sequence = next_sequence();
    if (request->transfer.operation.kind == SEND) {
        count_sent(&request->transfer);
    } else if (request->is_persistent && request->transfer.operation.kind == COLLECTIVE) {
        start_persistent_collective(&request->transfer.operation);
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

static Request *add_request(Call *call, Transfer *transfer) {
    Request *request = allocate_request();
    if (!request) {
        /* The traffic is still counted. */
        if (transfer->operation.kind == SEND && !has_trait(call, PERSISTENT)) {
            count_sent(transfer);
        }
        lose_track(call);
        return NULL;
    }
    record->header.requests = request_count;

    const Handle *variable = (Handle *)*last_argument(call);
    transfer->operation.handle = *variable;
    *request = (Request){
        .transfer = *transfer,
        .site = call->site,
        .variable = variable,
        .is_persistent = has_trait(call, PERSISTENT),
        .is_buffered = has_trait(call, BUFFERED),
    };

    Bucket *bucket = bucket_of(*variable);
    request->previous = bucket->last;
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
    return request;
}

static void add_buffers(Request *request, const Call *call) {
    if (request && request->is_persistent) {
        request->described = describe_buffers(call);
    } else if (request) {
        hold_buffers(request, claim_buffers(call));
    }
}

HOT __attribute__((noinline)) int run_nonblocking(Call *call, Transfer *transfer) {
    int error = run(call, FOR_SOMETHING);
    if (!error) {
        add_buffers(add_request(call, transfer), call);
    }
    return error;
}

Request *add_other_request(Call *call) {
    Transfer transfer = {.operation = {.kind = OPAQUE, .site = call->site->index}};
    return add_request(call, &transfer);
}

COLD int run_other_nonblocking(Call *call) {
    int error = run(call, FOR_SOMETHING);
    if (!error) {
        add_buffers(add_other_request(call), call);
    }
    return error;
}

void forget_buffers_of_request(Handle handle) {
    const Request *request = find_request(handle, NULL);
    if (request) {
        hand_back_buffers(request, NULL);
    }
}

void complete_request(Request *request, const Status *status, const CallSite *completer) {
    if (request->is_active && request->transfer.operation.kind == RECEIVE) {
        count_received(&request->transfer, status);
    }
    hand_back_buffers(request, completer);
    request->is_active = false;
    if (request->is_persistent) {
        publish(request);
    } else {
        drop_request(request);
    }
}

/* What the checks of a call's starts have only suspected. */
typedef struct {
    bool has_bad_request, lacks_buffer;
} Suspicions;

static Suspicions check_starts(const Call *call, const Handle *handles, int count) {
    Suspicions suspicions = {0};
    for (int i = 0; handles && i < count; i++) {
        const Request *request = find_request(handles[i], &handles[i]);
        suspicions.has_bad_request |= check_started(call, handles[i], request);
        if (request && request->is_buffered) {
            suspicions.lacks_buffer |=
                check_buffered_send(call->site, &request->transfer.operation);
        }
    }
    return suspicions;
}

static void start_request(Request *request, const Call *call) {
    hand_back_buffers(request, NULL);
    has_started_persistent = true;
    request->transfer.posted_at = call->began;
    activate(request);
    hold_buffers(request, claim_described(request->described, call->site));
}

/* A request that is not known here is from an extension of MPI, and matches nothing that is known.
 */
int watch_start(Call *call) {
    int count = call->symbol->function->arity == 1 ? 1 : (int)call->args[0];
    const Handle *handles = (Handle *)*last_argument(call);
    enter(call);
    Suspicions suspicions =
        is_examined(call->site) ? check_starts(call, handles, count) : (Suspicions){0};
    int error = run(call, FOR_SOMETHING);
    acquit(call, suspicions.has_bad_request, error);
    end_buffered_send(call->site, suspicions.lacks_buffer, error);
    for (int i = 0; !error && i < count; i++) {
        Request *request = find_request(handles[i], &handles[i]);
        if (request) {
            start_request(request, call);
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
    bool is_suspect = call->args[0] && check_cancelled(call, *(Handle *)call->args[0], request);
    if (request && request->transfer.operation.kind == SEND) {
        lose_track(call);
    }
    if (request) {
        request->transfer.operation.is_cancelled = true;
        hand_back_buffers(request, NULL);
        publish(request);
    }
    int error = run(call, FOR_SOMETHING);
    acquit(call, is_suspect, error);
    return leave(call, error);
}

int watch_request_free(Call *call) {
    enter(call);
    Request *request = request_of_first_argument(call);
    bool is_suspect = call->args[0] && check_freed(call, *(Handle *)call->args[0], request);
    /* The freed receive may take a message, and nobody will learn which. */
    if (request && request->is_active && request->transfer.operation.kind == RECEIVE) {
        lose_track(call);
    }
    if (request) {
        hand_back_buffers(request, NULL);
        forget_buffers(request->described);
        drop_request(request);
    }
    int error = run(call, FOR_SOMETHING);
    acquit(call, is_suspect, error);
    return leave(call, error);
}

/* MPI_Request_get_status leaves a request active, but lets the program use its buffers. */
int watch_request_status(Call *call) {
    int error = run_poll(call);
    if (error || !*(int *)call->args[1]) {
        return error;
    }
    lock();
    Request *request = find_request(call->args[0], NULL);
    if (request) {
        request->is_known_complete = true;
        hand_back_buffers(request, call->site);
    }
    unlock();
    return 0;
}
