/* Keeps a row for each thread that is inside MPI. The record's header describes only one call, so
 * the rows say what a rank waits for when the calls of its threads overlap. */
#include "../checks/violations.h"
#include "threads.h"
#include <string.h>
#include <unistd.h>

/* A row is free if it has no call. */
static OpenCall rows[MAX_THREAD_CALLS];
static int row_count, open_count;
static THREAD_LOCAL OpenCall *own_row;
/* The header describes this row's call. It is NULL once that has been copied from there. */
static const OpenCall *row_in_header;
static const CallSite *finalize_site;

static OpenCall *free_row(void) {
    for (int i = 0; i < row_count; i++) {
        if (!rows[i].call) {
            return &rows[i];
        }
    }
    if (row_count == MAX_THREAD_CALLS) {
        return NULL;
    }
    record->header.thread_calls = row_count + 1;
    return &rows[row_count++];
}

static COLD void report_call_during_finalize(const CallSite *site) {
    Mistake mistake = {THREAD_MISUSE, finalize_site, site,
                       "Every thread must have completed its MPI calls before MPI_Finalize begins. "
                       "Join the threads first, or wait for them at a barrier."};
    report(mistake, "called MPI_Finalize{here} while another of its threads was in %s{there}.",
           site->function->name);
}

__attribute__((noinline)) void begin_thread_call(const Call *call) {
    check_thread_level(call->site);
    if (finalize_site && record->header.stage == FINALIZING) {
        report_call_during_finalize(call->site);
    }

    own_row = free_row();
    row_in_header = own_row;
    if (!own_row) {
        record->header.has_unlisted_calls = true;
        return;
    }
    *own_row = (OpenCall){.call = call};
    open_count++;
}

void claim_collective(uint64_t id) {
    if (own_row) {
        own_row->collective = id;
    }
}

static void publish_row(ThreadCall *published, enum Wait wait) {
    static THREAD_LOCAL pid_t thread_id;
    if (!thread_id) {
        thread_id = gettid();
    }

    const Header *header = &record->header;
    uint64_t awaited = header->awaited;
    bool has_room = awaited <= MAX_AWAITED_BY_THREAD;
    published->thread_id = thread_id;
    published->site = own_row->call->site->index;
    published->wait = has_room ? wait : FOR_SOMETHING;
    published->blocking_operation_count = header->blocking_operation_count;
    copy_operation(&published->blocking_operations[0], &header->blocking_operations[0]);
    copy_operation(&published->blocking_operations[1], &header->blocking_operations[1]);
    published->awaited_count = has_room ? awaited : 0;
    if (has_room && awaited) {
        memcpy(published->awaited, record->awaited, awaited * sizeof *record->awaited);
    }
}

/* The same two calls may meet in either order, and should make one finding. */
static void check_pair(OpenCall *one, OpenCall *other) {
    bool is_in_order = (uintptr_t)one->call->site->key <= (uintptr_t)other->call->site->key;
    const OpenCall *first = is_in_order ? one : other;
    const OpenCall *second = is_in_order ? other : one;
    if (thread_level < THREAD_MULTIPLE) {
        report_overlap(first->call->site, second->call->site);
    } else if (!check_conflict(first, second)) {
        return;
    }
    one->has_met_another = true;
    other->has_met_another = true;
}

__attribute__((noinline)) const Call *before_thread_call(enum Wait wait) {
    /* A handler may run MPI twice for one call. Its row then stays as it was the first time. */
    if (!own_row || row_in_header != own_row) {
        return NULL;
    }
    row_in_header = NULL;

    const CallSite *site = own_row->call->site;
    /* A poll is NOT_WAITING, and the header does not describe it. */
    bool is_poll = wait == NOT_WAITING;
    if (!is_poll) {
        publish_row(&record->thread_calls[own_row - rows], wait);
        own_row->awaits_requests = record->header.awaited > 0;
    }
    if (!has_started_threads) {
        return NULL;
    }

    bool has_operation = !is_poll && record->header.blocking_operation_count > 0;
    bool is_probe =
        check_probed_message(site, has_operation ? record->header.blocking_operations : NULL);
    for (int i = 0; open_count > 1 && i < row_count; i++) {
        if (rows[i].call && &rows[i] != own_row) {
            check_pair(own_row, &rows[i]);
        }
    }
    return !is_probe && takes_pause(site) ? own_row->call : NULL;
}

bool has_met_another_call(void) {
    return own_row && own_row->has_met_another;
}

__attribute__((noinline)) void end_thread_call(void) {
    if (own_row) {
        record->thread_calls[own_row - rows].wait = NOT_WAITING;
        own_row->call = NULL;
        own_row = NULL;
        open_count--;
    }
}

void begin_finalizing(const CallSite *site) {
    /* Python does not wait for its daemon threads, and the program did not make this call. */
    if (site->is_in_mpi4py) {
        return;
    }
    finalize_site = site;
    for (int i = 0; i < row_count; i++) {
        if (rows[i].call) {
            report_call_during_finalize(rows[i].call->site);
        }
    }
}
