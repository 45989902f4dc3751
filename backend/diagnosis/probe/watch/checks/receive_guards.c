/* Raises and lowers the guards of the buffers that MPI may write to. */
#include "receive_guards.h"
#include "../memory/checksums.h"
#include "../memory/poison.h"
#include "../threads/threads.h"
#include "violations.h"
#include <dlfcn.h>
#include <execinfo.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_GUARDS = 64,
    /* Another rank may write a larger message straight into this rank's memory. */
    MAX_SUMMED_BYTES = 4000,
    /* Every call pays for every guard, so a guard lasts for only this many calls. */
    CALLS_PER_GUARD = 64,
    CALLS_PER_LARGE_GUARD = 16,
    LARGE_BYTES = 1 << 16,
};

typedef struct {
    UsedBuffer *buffer;
    int calls_left;
    bool is_small, can_poison, is_raised;
    uint64_t checksum;
} Guard;

bool has_guards;
static Guard guards[MAX_GUARDS];
static int guard_count;
/* The number of calls that have lowered the guards and have not ended. */
static int calls_inside;
/* A repeated poll does not lower the guards, so this tells whether there was one. */
static Number polls_when_raised;

/* Returns whether a network card or one of MPI's threads may deliver messages at any time. */
static COLD bool may_deliver_in_background(void) {
    for (char **variable = environ; variable && *variable; variable++) {
        const char *word = strcasestr(*variable, "progress");
        if (word && word < strchrnul(*variable, '=')) {
            return true;
        }
    }
#ifdef MPICH
    /* Most of libfabric's transports have a thread for that. */
    if (find_variable("fi_getinfo")) {
        return true;
    }
#endif
    return access("/dev/infiniband", F_OK) == 0;
}

static bool can_guard(void) {
    static enum { UNASKED, YES, NO } answer;

    if (answer == UNASKED) {
        answer = may_deliver_in_background() ? NO : YES;
    }
    return answer == YES && (is_strict || !record->header.may_use_threads);
}

static Number bytes_in(const Footprint *footprint, Number limit) {
    Number bytes = 0;
    for (Number i = 0; i < run_count_of(footprint) && bytes <= limit; i++) {
        bytes += run_at(footprint, i).length;
    }
    return bytes;
}

COLD void guard(UsedBuffer *buffer) {
    if (guard_count == MAX_GUARDS || !can_guard()) {
        return;
    }
    const Footprint *footprint = &buffer->footprint;
    /* A layout may lack runs, but a footprint that is small from end to end is small. */
    bool is_small = footprint->end - footprint->start <= MAX_SUMMED_BYTES;
    Guard added = {.buffer = buffer, .is_small = is_small, .can_poison = can_poison(footprint)};
    if (added.is_small || added.can_poison) {
        bool is_large =
            bytes_in(footprint, LARGE_BYTES) > LARGE_BYTES || run_count_of(footprint) > 64;
        added.calls_left = is_large ? CALLS_PER_LARGE_GUARD : CALLS_PER_GUARD;
        guards[guard_count++] = added;
        buffer->is_guarded = true;
        has_guards = true;
    }
}

static void remove_guard(int index) {
    guards[index].buffer->is_guarded = false;
    guard_count--;
    memmove(&guards[index], &guards[index + 1], (guard_count - index) * sizeof *guards);
    has_guards = is_strict || guard_count > 0;
}

COLD void unguard(UsedBuffer *buffer) {
    for (int i = 0; i < guard_count; i++) {
        if (guards[i].buffer == buffer) {
            remove_guard(i);
            return;
        }
    }
}

/* The checksum's allowance covers a small buffer whole, even if each byte is a run. */
static uint64_t sum(const Guard *guard) {
    return guard->is_small ? checksum_of(&guard->buffer->footprint, 1 << 24) : NOT_SUMMED;
}

static void lower(Guard *guard, bool was_mpi_idle) {
    UsedBuffer *buffer = guard->buffer;
    guard->is_raised = false;
    guard->calls_left--;
    if (guard->can_poison) {
        buffer->is_gone = is_gone(&buffer->footprint);
        if (buffer->is_gone || is_reused(&buffer->footprint)) {
            guard->calls_left = 0;
            return;
        }
        unpoison(&buffer->footprint);
    }

    if (was_mpi_idle && guard->checksum > UNREADABLE) {
        uint64_t checksum = sum(guard);
        buffer->was_changed |= checksum != NOT_SUMMED && checksum != guard->checksum;
    }
}

COLD void lower_guards(void) {
    lock();
    calls_inside++;
    bool was_mpi_idle = record->header.polls == polls_when_raised;
    for (int i = guard_count - 1; i >= 0; i--) {
        if (guards[i].is_raised) {
            lower(&guards[i], was_mpi_idle);
        }
        if (guards[i].calls_left <= 0) {
            remove_guard(i);
        }
    }
    unlock();
}

COLD void raise_guards(bool has_lowered) {
    lock();
    calls_inside -= has_lowered;
    /* Once the watch has lost track, a request may have completed without its knowing. */
    while (guard_count > 0 && record->header.lost_at) {
        remove_guard(guard_count - 1);
    }

    /* A later receive mostly lies above an earlier one, and must be poisoned before it. */
    for (int i = guard_count - 1; calls_inside == 0 && i >= 0; i--) {
        guards[i].checksum = sum(&guards[i]);
        guards[i].is_raised = true;
        if (guards[i].can_poison) {
            poison(&guards[i].buffer->footprint);
        }
    }
    polls_when_raised = record->header.polls;
    unlock();
}

static const UsedBuffer *poisoned_buffer_at(Word address) {
    const Footprint byte = {.start = address, .end = address + 1};
    for (int i = 0; i < guard_count; i++) {
        if (guards[i].is_raised && guards[i].can_poison &&
            footprints_overlap(&guards[i].buffer->footprint, &byte)) {
            return guards[i].buffer;
        }
    }
    return NULL;
}

/* Returns the innermost return address outside the probe and the installed libraries. */
static const void *place_in_program(void) {
    enum { MAX_FRAMES = 32 };

    void *frames[MAX_FRAMES];
    int count = backtrace(frames, MAX_FRAMES);
    uintptr_t probe = module_of(&has_guards).base;
    for (int i = 0; i < count; i++) {
        if (module_of(frames[i]).base != probe && !is_installed_code(frames[i])) {
            return frames[i];
        }
    }
    return NULL;
}

void watch_on_bad_access(void) {
    static const Function ACCESS = {.name = "an access"};
    /* There is no record before MPI has begun. */
    if (!record) {
        return;
    }
    Word (*reported_address)(void) = dlsym(RTLD_DEFAULT, "__asan_get_report_address");
    int (*was_write)(void) = dlsym(RTLD_DEFAULT, "__asan_get_report_access_type");
    if (reported_address) {
        report_access_during_pause(reported_address());
    }
    const UsedBuffer *buffer =
        reported_address && was_write ? poisoned_buffer_at(reported_address()) : NULL;
    const void *place = buffer && !is_gone(&buffer->footprint) ? place_in_program() : NULL;
    if (!place) {
        return;
    }

    Mistake mistake = {
        .rule = BUFFER_IN_USE,
        .site = site_of(&ACCESS, place),
        .other_site = buffer->site,
        .advice = "Until the operation has completed, MPI may still write to the buffer. "
                  "Complete it first, as with MPI_Wait.",
    };
    lock();
    report(mistake, "%s the %s of %s{there} before that operation had completed. It did so{here}.",
           was_write() ? "changed" : "read", buffer->name, buffer->site->function->name);
    unlock();
}
