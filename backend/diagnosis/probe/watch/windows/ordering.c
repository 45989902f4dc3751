/* Works out when nothing can have put two ranks' accesses in order.
 *
 * One access comes before another only if the second one's rank has heard from the first one's, by
 * whatever way. The watch does not follow those ways. It only notices that a rank has made no call
 * since a fence or a collective through which it could have heard anything. The time from a
 * collective to the first such call is a phase. */
#include "window.h"

/* A call adds one to the progress when it is entered, and one when it is left. */
enum { PROGRESS_PER_CALL = 2 };

static Number access_progress, lock_progress;

static struct {
    Number id, contacts;
    /* The number of accesses that have fetched data since, and the first of them. */
    Number fetches;
    Access first_fetch;
    bool are_fetches_alike;
} phase;

static int exclusive_locks;
static Number contacts_at_lock;

Number contacts(void) {
    return record->header.progress + record->header.polls - access_progress;
}

static Number contacts_beyond_locks(void) {
    return contacts() - lock_progress;
}

void discount_access(void) {
    access_progress += PROGRESS_PER_CALL;
}

void discount_lock_call(void) {
    lock_progress += PROGRESS_PER_CALL;
}

void begin_window_phase(const Context *context) {
    if (context->is_inter) {
        return;
    }
    phase.id = mix(context->id, context->steps) | 1;
    /* The collective has yet to be left. */
    phase.contacts = contacts_beyond_locks() + 1;
    phase.fetches = 0;
    log_crossing(phase.id);
}

static bool is_same_place(const Access *one, const Access *other) {
    return one->window == other->window && one->target == other->target &&
           one->displacement == other->displacement;
}

Number phase_of(const Access *access) {
    /* The access's own call has been discounted in full, and has yet to be left. */
    if (!phase.id || contacts_beyond_locks() + 1 != phase.contacts) {
        return 0;
    }

    /* What a rank has fetched may be a signal to go on. But to get a value and then put a new one
     * in its place is the classic race. */
    bool has_heard = phase.fetches > 0 &&
                     !(phase.are_fetches_alike && is_same_place(&phase.first_fetch, access));
    if (access->fetches) {
        if (phase.fetches++ == 0) {
            phase.first_fetch = *access;
        }
        phase.are_fetches_alike = !has_heard && access->kind == GET;
    }
    return has_heard ? 0 : phase.id;
}

/* A lock that keeps others out tells them when its holder is done. A rank that only sets up its own
 * window under one tells them nothing that they could rely on. */
void note_exclusive_lock(bool is_on_own_window) {
    if (!is_on_own_window) {
        record->header.one_sided.may_order_unseen = true;
    }
    if (exclusive_locks++ == 0) {
        contacts_at_lock = contacts_beyond_locks() + access_progress;
    }
}

void note_exclusive_unlock(void) {
    exclusive_locks--;
    if (contacts_beyond_locks() + access_progress != contacts_at_lock) {
        record->header.one_sided.may_order_unseen = true;
    }
}
