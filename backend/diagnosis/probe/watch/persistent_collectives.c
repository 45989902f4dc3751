/* Follows persistent collectives. Making one is a collective of its communicator. Ranks may start
 * several in different orders, so each is then a context of its own, whose steps are its starts. */
#include "arguments/parameters.h"

int watch_persistent_collective(Call *call) {
    enter(call);
    /* The communicator comes before the info and the request. */
    Context *communicator = context_of(last_argument(call)[-2]);
    if (!communicator) {
        lose_track(call);
        return leave(call, run(call, FOR_SOMETHING));
    }

    const Signature *signature = call->symbol->signature;
    bool has_root = signature->count && signature->root != ABSENT && !communicator->is_inter;
    begin_collective(call->site, communicator,
                     has_root ? (int)call->args[signature->root] : UNKNOWN);

    uint64_t id = mix(communicator->id, communicator->steps);
    Transfer transfer = {
        .operation = {.kind = COLLECTIVE, .site = call->site->index, .communicator = id}};
    add_context(0, id, communicator, call->site);
    return leave(call, run_nonblocking(call, &transfer));
}

void start_persistent_collective(Operation *operation) {
    /* The context has no handle, so a full table may have given its slot to another. */
    Context *context = context_with_id(operation->communicator);
    if (context) {
        operation->ordinal = begin_collective(context->origin, context, UNKNOWN).ordinal;
    } else {
        operation->kind = OPAQUE;
    }
}
