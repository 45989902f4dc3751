/* Finds a thread that uses a buffer while another has handed it to MPI. That mostly comes from a
 * missing barrier. MPI has not got the call yet while it pauses, so any change is the program's. */
#include "../checks/violations.h"
#include "../memory/checksums.h"
#include "../memory/poison.h"
#include "threads.h"

enum { SUMMED_BYTES = 1 << 20 };

typedef struct {
    Buffer buffer;
    Footprint footprint;
    uint64_t checksum;
    const CallSite *site;
} PausedBuffer;

/* In strict mode, the sanitizer stops any access to this buffer, which MPI is about to write to. */
static const PausedBuffer *_Atomic poisoned;

static COLD void report_race(const PausedBuffer *paused, const char *verb) {
    Mistake mistake = {THREAD_MISUSE, paused->site,
                       .advice =
                           "The other threads must leave the buffer alone during the call. In "
                           "OpenMP, put a barrier before and after it, since \"master\" and "
                           "\"nowait\" have none."};
    report(mistake, "had one thread in %s{here} while another %s its %s.",
           paused->site->function->name, verb, paused->buffer.name);
}

/* Returns how many of the call's buffers it has filled in. */
static int sum_buffers(const Call *call, PausedBuffer paused[MAX_BUFFERS]) {
    /* These calls do not use their buffers now, or others may legally access those too. */
    if (has_trait(call, PERSISTENT | CREATES | NO_MESSAGES)) {
        return 0;
    }
    Buffer buffers[MAX_BUFFERS];
    int buffer_count = buffers_of(call, buffers);
    int count = 0;
    for (int i = 0; i < buffer_count; i++) {
        PausedBuffer *next = &paused[count];
        *next = (PausedBuffer){.buffer = buffers[i], .site = call->site};
        if (find_footprint(call, &buffers[i], &next->footprint)) {
            next->checksum = checksum_of(&next->footprint, SUMMED_BYTES);
            count++;
        }
    }
    return count;
}

COLD void pause_with_buffers(const Call *call) {
    PausedBuffer paused[MAX_BUFFERS];
    lock();
    int count = sum_buffers(call, paused);
    for (const PausedBuffer *each = paused; each < paused + count; each++) {
        if (!poisoned && each->buffer.is_written && can_poison(&each->footprint)) {
            poisoned = each;
            poison(&each->footprint);
        }
    }
    unlock();

    let_others_run();

    lock();
    for (const PausedBuffer *each = paused; each < paused + count; each++) {
        if (poisoned == each) {
            unpoison(&each->footprint);
            poisoned = NULL;
        }
        uint64_t checksum = checksum_of(&each->footprint, SUMMED_BYTES);
        bool are_summed = each->checksum > UNREADABLE && checksum > UNREADABLE;
        if (are_summed && checksum != each->checksum && !has_met_another_call()) {
            report_race(each, "changed");
        }
        drop_layout(each->footprint.layout);
    }
    unlock();
}

void report_access_during_pause(Word address) {
    const Footprint byte = {.start = address, .end = address + 1};
    lock();
    if (poisoned && footprints_overlap(&poisoned->footprint, &byte)) {
        report_race(poisoned, "used");
    }
    unlock();
}
