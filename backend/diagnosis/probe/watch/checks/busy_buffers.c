/* Keeps the buffers of the operations that are under way. */
#include "busy_buffers.h"
#include "../windows/windows.h"
#include "../arguments/parameters.h"
#include "../memory/checksums.h"
#include "../memory/poison.h"
#include "receive_guards.h"
#include "violations.h"
#include <stdlib.h>
#include <string.h>

enum {
    MAX_BUSY_BUFFERS = 1 << 16,
    /* A call is compared with this many of the newest busy buffers. */
    MAX_COMPARED = 64,
    MAX_STRICTLY_COMPARED = 2048,
    /* The first calls from a site get a closer look, since most mistakes show at once. */
    EARLY_CALLS = 16,
    EARLY_ALLOWANCE = 1 << 20,
    USUAL_ALLOWANCE = 4096,
};

/* One buffer. The others of the same call follow it through `sibling`. */
struct BusyBuffers {
    UsedBuffer used;
    /* These two are for a buffer that MPI only reads. */
    uint64_t checksum;
    Number allowance;
    bool is_claimed;
    BusyBuffers *sibling;
    BusyBuffers *newer, *older;
};

int busy_buffer_count;
static BusyBuffers *newest, *spare;

static BusyBuffers *allocate(const UsedBuffer *used, BusyBuffers *sibling) {
    BusyBuffers *buffer = spare;
    if (buffer) {
        spare = buffer->sibling;
    } else if (busy_buffer_count < MAX_BUSY_BUFFERS) {
        buffer = malloc(sizeof *buffer);
    }
    if (!buffer) {
        drop_layout(used->footprint.layout);
        return sibling;
    }
    *buffer = (BusyBuffers){.used = *used, .sibling = sibling};
    return buffer;
}

static bool find_used_buffer(const Call *call, const Buffer *buffer, UsedBuffer *used) {
    *used =
        (UsedBuffer){.name = buffer->name, .site = call->site, .is_written = buffer->is_written};
    return find_footprint(call, buffer, &used->footprint);
}

__attribute__((noinline)) BusyBuffers *describe_buffers(const Call *call) {
    Buffer buffers[MAX_BUFFERS];
    int count = buffers_of(call, buffers);
    BusyBuffers *first = NULL;
    for (int i = 0; i < count; i++) {
        UsedBuffer used;
        if (find_used_buffer(call, &buffers[i], &used)) {
            first = allocate(&used, first);
        }
    }
    return first;
}

/* A thread of the C library may read a file while the program computes. */
static bool is_for_file(const CallSite *site) {
    return strncmp(site->function->name, "MPI_File_", strlen("MPI_File_")) == 0;
}

static void claim(BusyBuffers *buffer, const CallSite *starter) {
    buffer->is_claimed = true;
    buffer->older = newest;
    if (newest) {
        newest->newer = buffer;
    }
    newest = buffer;
    busy_buffer_count++;

    bool is_early = starter->published->calls <= EARLY_CALLS;
    if (!buffer->used.is_written) {
        buffer->allowance = is_early ? EARLY_ALLOWANCE : USUAL_ALLOWANCE;
        if (is_strict) {
            buffer->allowance = INT64_MAX;
        }
        buffer->checksum = checksum_of(&buffer->used.footprint, buffer->allowance);
    } else if ((is_early || is_strict) && !is_for_file(starter)) {
        guard(&buffer->used);
    }
}

BusyBuffers *claim_buffers(const Call *call) {
    BusyBuffers *first = is_examined(call->site) ? describe_buffers(call) : NULL;
    for (BusyBuffers *buffer = first; buffer; buffer = buffer->sibling) {
        claim(buffer, call->site);
    }
    return first;
}

static COLD void report_overlap(const UsedBuffer *used, const UsedBuffer *busy) {
    Mistake mistake = {
        .rule = OVERLAPPING_BUFFERS,
        .site = used->site,
        .other_site = busy->site,
        .advice = "Complete the first operation before its memory is used again, or give each "
                  "operation a buffer of its own.",
    };
    if (!follows_from_another(&mistake)) {
        report(mistake, "gave %s{here} memory that was still in use as the %s of %s %s{there}.",
               used->site->function->name, busy->name,
               used->site == busy->site ? "an earlier" : "the unfinished",
               busy->site->function->name);
    }
}

static void compare(const UsedBuffer *used) {
    int left = is_strict ? MAX_STRICTLY_COMPARED : MAX_COMPARED;
    for (const BusyBuffers *busy = newest; busy && left > 0; busy = busy->older, left--) {
        if ((used->is_written || busy->used.is_written) &&
            footprints_overlap(&used->footprint, &busy->used.footprint) &&
            !record->header.lost_at) {
            report_overlap(used, &busy->used);
            return;
        }
    }
}

COLD void compare_with_busy_buffers(const Call *call) {
    /* A persistent operation does not use its buffers until it is started, and giving memory to a
     * window does not touch it. */
    Handler *handler = call->symbol->function->handler;
    if (has_trait(call, PERSISTENT) || handler == watch_win_create || handler == watch_win_attach) {
        return;
    }
    Buffer buffers[MAX_BUFFERS];
    int count = buffers_of(call, buffers);
    for (int i = 0; i < count; i++) {
        UsedBuffer used;
        if (find_used_buffer(call, &buffers[i], &used)) {
            compare(&used);
            drop_layout(used.footprint.layout);
        }
    }
}

BusyBuffers *claim_described(const BusyBuffers *described, const CallSite *starter) {
    BusyBuffers *first = NULL;
    for (; described && is_examined(starter); described = described->sibling) {
        compare(&described->used);
        if (described->used.footprint.layout) {
            described->used.footprint.layout->references++;
        }
        first = allocate(&described->used, first);
    }
    for (BusyBuffers *buffer = first; buffer; buffer = buffer->sibling) {
        claim(buffer, starter);
    }
    return first;
}

void forget_buffers(BusyBuffers *buffers) {
    while (buffers) {
        BusyBuffers *buffer = buffers;
        buffers = buffer->sibling;
        if (buffer->used.is_guarded) {
            unguard(&buffer->used);
        }
        if (buffer->is_claimed) {
            *(buffer->newer ? &buffer->newer->older : &newest) = buffer->older;
            if (buffer->older) {
                buffer->older->newer = buffer->newer;
            }
            busy_buffer_count--;
        }
        drop_layout(buffer->used.footprint.layout);
        buffer->sibling = spare;
        spare = buffer;
    }
}

static COLD void report_use(const UsedBuffer *used, const CallSite *completer) {
    Mistake mistake = {
        .rule = BUFFER_IN_USE,
        .site = used->site,
        .other_site = completer,
        .advice = used->is_written
                      ? "Until then MPI may still write to the buffer, so the program must not "
                        "read it, change it, free it or leave its scope."
                      : "Until then MPI may still read the buffer, so the program must not change "
                        "it, free it or leave its scope.",
    };
    /* Once the watch has lost track, the operation may have completed without its knowing. */
    if (!record->header.lost_at && !follows_from_another(&mistake)) {
        report(mistake, "%s the %s of %s{here} before %s{there} had completed the operation.",
               used->is_gone ? "freed, or left the scope of," : "changed", used->name,
               used->site->function->name, completer->function->name);
    }
}

void release_buffers(BusyBuffers *buffers, const CallSite *completer) {
    for (BusyBuffers *buffer = buffers; buffer; buffer = buffer->sibling) {
        UsedBuffer *used = &buffer->used;
        if (buffer->checksum > UNREADABLE) {
            uint64_t checksum = checksum_of(&used->footprint, buffer->allowance);
            used->was_changed = checksum != NOT_SUMMED && checksum != buffer->checksum;
            used->is_gone = checksum == UNREADABLE || (is_strict && is_gone(&used->footprint));
        }
        if (used->was_changed || used->is_gone) {
            report_use(used, completer);
        }
    }
    forget_buffers(buffers);
}
