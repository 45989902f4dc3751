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

static __attribute__((noinline)) int check_fully(Call *call, CheckedCall *checked) {
    Number generation = check_generation;
    Inspection inspection;
    lock();
    inspect(&inspection, call);
    if (inspection.verdict != INVALID) {
        check_buffers(call);
        remember_arguments(call, checked, generation);
        checked->peers = inspection.usage.context ? inspection.usage.context->peers.size : 0;
    }
    unlock();
    return inspection.verdict == SOUND ? run_handler(call) : run_suspect(call, &inspection);
}

/* Returns whether an argument is valid by its value alone. */
static bool is_plainly_valid(enum Role role, Word argument, int peers) {
    switch (role) {
    case ROLE_BUFFER:
    case ROLE_POINTER:
    case ROLE_STATUS:
    case ROLE_ARRAY:
    case ROLE_STATUSES:
        return may_be_address(argument);
    case ROLE_COUNT:
    case ROLE_LENGTH:
        return (int)argument >= 0;
    case ROLE_PEER:
    case ROLE_ROOT:
        return (int)argument >= 0 && (int)argument < peers;
    case ROLE_TAG:
        return (int)argument >= 0 && (int)argument <= LARGEST_PORTABLE_TAG;
    default:
        return role == ROLE_ANY;
    }
}

static bool has_only_plain_changes(const Call *call, const CheckedCall *checked) {
    const Signature *signature = call->symbol->signature;
    if (checked->generation != check_generation || signature->check) {
        return false;
    }
    for (int i = 0; i < signature->count; i++) {
        if (call->args[i] != checked->args[i] &&
            !is_plainly_valid(signature->parameters[i].role, call->args[i], checked->peers)) {
            return false;
        }
    }
    return true;
}

/* A full check takes as long as a short message. So once a site has had many, most of its calls get
 * only a glance. Those that are as quick as MPI_Pack get none. */
__attribute__((noinline)) int check_call(Call *call, CheckedCall *checked) {
    /* The second is a prime, so as not to keep in step with a loop. */
    enum { FULL_CHECKS = 4096, CALLS_PER_FULL_CHECK = 61 };

    checked->changes++;
    bool is_due = is_strict || checked->changes <= FULL_CHECKS ||
                  checked->changes % CALLS_PER_FULL_CHECK == 0 ||
                  call->symbol->signature->changes_handles;
    if (!is_due && (has_trait(call, GUARDED) || has_only_plain_changes(call, checked))) {
        return call->symbol->function->handler(call);
    }
    return check_fully(call, checked);
}
