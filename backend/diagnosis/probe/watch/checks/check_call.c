/* Runs the checks of a single call's arguments. */
#include "check_call.h"
#include "../arguments/parameters.h"
#include "buffers.h"
#include "overlaps.h"
#include "overruns.h"

/* A site begins in generation 0, so its first call is always checked. */
_Atomic Number check_generation = 1;

/* The record is locked, and the buffer's arguments are valid. */
static void check_buffer(const Call *call, const Buffer *buffer) {
    check_allocation(call, buffer);
}

static void remember_arguments(const Call *call) {
    CallSite *site = call->site;
    for (int i = 0; i < call->symbol->function->arity; i++) {
        site->checked_args[i] = call->args[i];
    }
    site->checked_generation = check_generation;
}

__attribute__((noinline)) void check_call(Call *call) {
    lock();
    Buffer buffers[MAX_BUFFERS];
    int count = buffers_of(call, buffers);
    for (int i = 0; i < count; i++) {
        check_buffer(call, &buffers[i]);
    }
    check_overlaps(call, buffers, count);
    if (!call->symbol->signature->is_indirect) {
        remember_arguments(call);
    }
    unlock();
}
