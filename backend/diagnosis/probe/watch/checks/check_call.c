/* Runs the checks of a single call's arguments. */
#include "check_call.h"
#include "../arguments/inspection.h"
#include "../variables/buffer_uses.h"
#include "buffers.h"
#include "violations.h"
#include "overlaps.h"
#include "overruns.h"

/* A site begins in generation 0, so its first call is always checked. */
_Atomic Number check_generation = 1;

/* The record is locked, and the buffer's arguments are valid. */
static void check_buffer(const Call *call, const Buffer *buffer) {
    check_allocation(call, buffer);
    publish_buffer_use(call, buffer);
}

static void check_buffers(const Call *call) {
    Buffer buffers[MAX_BUFFERS];
    int count = buffers_of(call, buffers);
    for (int i = 0; i < count; i++) {
        check_buffer(call, &buffers[i]);
    }
    check_overlaps(call, buffers, count);
}

static void remember_arguments(const Call *call, CheckedCall *checked, Number generation) {
    if (call->symbol->signature->is_indirect) {
        return;
    }
    for (int i = 0; i < call->symbol->function->arity; i++) {
        checked->args[i] = call->args[i];
    }
    checked->generation = generation;
}

static int run_handler(Call *call) {
    Handler *handler = call->symbol->function->handler;
    return call->symbol->signature->changes_handles ? follow_handles(call, handler) : handler(call);
}

/* This also runs when an error handler throws an exception through the call. */
static void on_suspect_return(const bool *has_failed) {
    lock();
    if (*has_failed) {
        excuse_suspicion();
    } else {
        drop_suspicion();
    }
    unlock();
}

/* Runs a call with a doubtful or an invalid argument. What comes of it decides the finding. */
static COLD int run_suspect(Call *call, const Inspection *inspection) {
    if (!call->site) {
        call->site = site_of(call->symbol->function, call->caller);
    }
    Mistake mistake = {
        .rule = INVALID_ARGUMENT,
        .site = call->site,
        .other_site = site_at(inspection->other_place),
        .advice = inspection->advice,
    };
    /* MPI uses handles of its own, which the registry may take for the program's freed ones. */
    bool is_certain = inspection->verdict == INVALID && !is_mpi_itself(call->caller);
    bool is_python = call->site->line || call->site->is_in_mpi4py;
    lock();
    suspect(mistake, inspection->message);
    if (!is_certain) {
        excuse_suspicion();
    }
    unlock();

    __attribute__((cleanup(on_suspect_return))) bool has_failed = true;
    int error = run_handler(call);
    has_failed = error && !(is_certain && inspection->is_ignored_error && !is_python);
    if (is_certain && !has_failed) {
        lock();
        report(mistake, "%s", inspection->message);
        unlock();
    }
    return error;
}

__attribute__((noinline)) int check_call(Call *call, CheckedCall *checked) {
    Number generation = check_generation;
    Inspection inspection;
    lock();
    inspect(&inspection, call);
    if (inspection.verdict != INVALID) {
        check_buffers(call);
    }
    if (inspection.verdict == SOUND) {
        remember_arguments(call, checked, generation);
    }
    unlock();
    return inspection.verdict == SOUND ? run_handler(call) : run_suspect(call, &inspection);
}
