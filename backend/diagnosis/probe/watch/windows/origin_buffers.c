/* Keeps an origin's buffers busy from an access until the call that completes it. */

#include "window.h"
#include <stdlib.h>

enum { MAX_HOLDS = 128, MAX_STRICT_HOLDS = 1024 };

struct Hold {
    int rank;
    /* An access with a request leaves its buffers to that, and keeps only its handle here. */
    BusyBuffers *buffers;
    Handle request;
    uint64_t identity;
};

static int capacity(void) {
    return is_strict ? MAX_STRICT_HOLDS : MAX_HOLDS;
}

static void end_hold(const Hold *hold, const CallSite *completer) {
    if (hold->request) {
        /* The handle may be another request's by now, so nothing is checked. */
        forget_buffers_of_request(hold->request);
    } else {
        release_buffers(hold->buffers, completer);
    }
}

void release_repeated_buffers(Window *window, uint64_t identity) {
    Hold *last = window->hold_count > 0 ? &window->holds[window->hold_count - 1] : NULL;
    if (last && identity && last->identity == identity && !last->request) {
        forget_buffers(last->buffers);
        window->hold_count--;
    }
}

void hold_origin_buffers(const Call *call, Window *window, int rank, Request *request,
                         uint64_t identity) {
    if (!window->holds) {
        window->holds = calloc(capacity(), sizeof *window->holds);
    }
    if (!window->holds || window->hold_count == capacity() || window->is_confused) {
        return;
    }
    BusyBuffers *buffers = claim_buffers(call);
    if (!buffers) {
        return;
    }

    Hold *hold = &window->holds[window->hold_count++];
    *hold = (Hold){.rank = rank, .identity = identity};
    if (request) {
        hold->request = request->transfer.operation.handle;
        hold_buffers(request, buffers);
    } else {
        hold->buffers = buffers;
    }
}

void release_origin_buffers(Window *window, int rank, const CallSite *completer) {
    int kept = 0;
    for (int i = 0; i < window->hold_count; i++) {
        if (rank == ANY || window->holds[i].rank == rank) {
            end_hold(&window->holds[i], completer);
        } else {
            window->holds[kept++] = window->holds[i];
        }
    }
    window->hold_count = kept;
}

void forget_origin_buffers(Window *window) {
    for (int i = 0; i < window->hold_count; i++) {
        forget_buffers(window->holds[i].buffers);
        if (window->holds[i].request) {
            forget_buffers_of_request(window->holds[i].request);
        }
    }
    window->hold_count = 0;
}
