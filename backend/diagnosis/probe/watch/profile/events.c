/* Logs a rank's first messages, from which the server draws arrows. */
#include "events.h"

/* All ranks together log about JOB_EVENTS events. A job with so many ranks that each would log
 * fewer than MIN_EVENTS logs none. */
enum { JOB_EVENTS = 8192, MIN_EVENTS = 16 };

bool has_room_for_events = true;

static int capacity(void) {
    int share = JOB_EVENTS / world_size;
    if (share < MIN_EVENTS) {
        return 0;
    }
    /* Rank 0 often talks with all others, while each of those talks with few. */
    const Context *world = context_of(mpi.world);
    return share > MAX_EVENTS || (world && world->rank == 0) ? MAX_EVENTS : share;
}

COLD void log_message(const Operation *operation, Number peer, Number tag, Number bytes) {
    static int count;
    if (count >= capacity()) {
        has_room_for_events = false;
        return;
    }

    /* A nonblocking send is logged after MPI's call, when its message may already have arrived. */
    Number time = operation->kind == SEND ? record->header.entered_at : now();
    record->events[count++] = (MessageEvent){
        .kind = operation->kind == SEND ? SEND : RECEIVE,
        .time = time,
        .site = operation->site,
        .sequence = operation->sequence,
        .communicator = operation->communicator,
        .peer = peer,
        .tag = tag,
        .bytes = bytes,
    };
    record->header.events = count;
}
