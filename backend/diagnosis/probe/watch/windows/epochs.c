/* Holds the rules that all kinds of epoch share, and follows fences. */
#include "window.h"

static const char ONE_KIND_RULE[] = "A window can be in only one kind of epoch at a time.";

const CallSite *open_lock_site(const Window *window) {
    for (int rank = 0; window->locks && rank < window->group.size; rank++) {
        if (window->members[rank].lock) {
            return window->members[rank].lock_site;
        }
    }
    return window->lock_all_site;
}

static bool is_in_epoch_of(Window *window, const CallSite *site, const CallSite *opener,
                           const char *closer) {
    if (opener) {
        const char *rule = opener->function == site->function
                               ? "An epoch must be closed before it is opened again."
                               : ONE_KIND_RULE;
        REPORT_EPOCH(window, site, opener, rule,
                     "called %s{here}, but it had not ended the epoch of its %s{there} with %s.",
                     name_of(site), name_of(opener), closer);
    }
    return opener;
}

static const char *unlock_call(const Window *window) {
    return window->lock_all_site ? "MPI_Win_unlock_all" : "MPI_Win_unlock";
}

bool is_in_lock_epoch(Window *window, const CallSite *site) {
    return is_in_epoch_of(window, site, open_lock_site(window), unlock_call(window));
}

bool is_in_start_epoch(Window *window, const CallSite *site) {
    return is_in_epoch_of(window, site, window->start.site, "MPI_Win_complete");
}

bool is_in_post_epoch(Window *window, const CallSite *site) {
    return is_in_epoch_of(window, site, window->post.site, "MPI_Win_wait");
}

/* A fence opens an epoch only if an access follows it. */
bool is_in_fence_epoch(Window *window, const CallSite *site) {
    return is_in_epoch_of(window, site, window->unfenced_site, "MPI_Win_fence");
}

static void check_closed(Window *window, const CallSite *site, const CallSite *opener,
                         const char *closer) {
    if (opener) {
        REPORT_EPOCH(window, site, opener,
                     "One-sided calls are not complete until their epoch has ended.",
                     "reached %s{here} with no %s after its %s{there}.", name_of(site), closer,
                     name_of(opener));
    }
}

void check_all_closed(Window *window, const CallSite *site) {
    check_closed(window, site, open_lock_site(window), unlock_call(window));
    check_closed(window, site, window->start.site, "MPI_Win_complete");
    check_closed(window, site, window->post.site, "MPI_Win_wait");
    check_closed(window, site, window->unfenced_site, "MPI_Win_fence");
}

int run_awaiting(Call *call, Window *window, enum WindowEvent event, int rank) {
    OneSided *published = &record->header.one_sided;
    published->awaited_window = window->id;
    published->awaited_event = event;
    published->awaited_peer = rank == ANY ? ANY : window->group.ranks[rank];
    published->awaited_bytes = window->pending_bytes;

    /* MPI may put off all waiting until the epoch ends, so the operation is not synchronous. */
    *next_blocking_operation() = (Operation){
        .kind = WINDOW_WAIT,
        .site = call->site->index,
        .communicator = window->id,
        .peer = window->group.ranks[rank == ANY ? window->rank : rank],
        .tag = ANY,
        .bytes = window->pending_bytes,
    };
    return run(call, FOR_ALL);
}

void note_failure(const Call *call, Window *window) {
    /* A program that has asked for errors may make one on purpose. */
    excuse(WINDOW_EPOCH, call->site);
    excuse(WINDOW_ACCESS, call->site);

    /* Nobody can say which epochs are open now. */
    record->header.one_sided.peers_are_full = true;
    if (window && window->published) {
        window->published->has_failed = true;
    }
    if (window) {
        window->is_confused = true;
        forget_origin_buffers(window);
    }
}

int leave_window(Call *call, Window *window, int error) {
    if (error) {
        note_failure(call, window);
    }
    return leave(call, error);
}

static void before_fence(Window *window, const Call *call, int assertions) {
    const CallSite *site = call->site;
    check_window_memory(window, call);
    is_in_lock_epoch(window, site);
    is_in_start_epoch(window, site);
    is_in_post_epoch(window, site);
    if ((assertions & MODE_NOPRECEDE) && window->unfenced_site) {
        REPORT_EPOCH(window, site, window->unfenced_site,
                     "That assertion promises that the fence has no one-sided calls to complete.",
                     "gave MPI_MODE_NOPRECEDE to MPI_Win_fence{here}, which must complete its "
                     "%s{there}.",
                     name_of(window->unfenced_site));
    }

    release_origin_buffers(window, ANY, site);
    log_changes(window, site, contacts(), assertions);
    if (window->published && window->fences < 64 && (assertions & MODE_NOPRECEDE)) {
        window->published->no_precede_bits |= (uint64_t)1 << window->fences;
    }
    window->fences++;
    if (window->published) {
        window->published->fences = window->fences;
    }
    log_opening(window, site,
                (Opening){.epoch_kind = FENCE_EPOCH,
                          .epoch = window->fences,
                          .peer = ANY,
                          .assertions = assertions});
    window->fence_site = site;
    window->fence_assertions = assertions;
    window->unfenced_site = NULL;
    window->pending_bytes = 0;
}

int watch_fence(Call *call) {
    enum { ASSERTIONS, HANDLE };

    lock();
    Window *window = window_of(call->args[HANDLE]);
    if (window) {
        before_fence(window, call, call->args[ASSERTIONS]);
    }
    unlock();

    /* Any fence may wait for all ranks. Only this assertion lets MPI spare them that. */
    if (is_strict) {
        call->args[ASSERTIONS] &= ~(Word)MODE_NOPRECEDE;
    }
    int error = watch_on_last(call);
    if (!window) {
        return error;
    }

    lock();
    if (error) {
        note_failure(call, window);
    }
    window->fence_contacts = contacts();
    take_snapshot(window, call->site, FENCE_EPOCH, window->fences);
    unlock();
    return error;
}
