/* Follows the epochs in which a target takes no part: locks, and the flushes within them. */
#include "window.h"

/* Enters a call that names a target. Returns NULL also if that is MPI_PROC_NULL or invalid. */
static Window *enter_for_target(Call *call, Word handle, int rank) {
    Window *window = enter_window(call, handle);
    discount_lock_call();
    return window && is_member(window, rank) ? window : NULL;
}

static Window *enter_for_all(Call *call, Word handle) {
    Window *window = enter_window(call, handle);
    discount_lock_call();
    return window;
}

static int run_unchanged(Call *call, Window *window) {
    return leave_window(call, window, run(call, FOR_SOMETHING));
}

static bool may_lock(Window *window, const CallSite *site, bool includes_own_window) {
    return !is_in_start_epoch(window, site) && !is_in_fence_epoch(window, site) &&
           !(includes_own_window && is_in_post_epoch(window, site));
}

int watch_win_lock(Call *call) {
    enum { TYPE, RANK, ASSERTIONS, HANDLE };

    int type = call->args[TYPE];
    int rank = call->args[RANK];
    Window *window = enter_for_target(call, call->args[HANDLE], rank);
    if (!window || (window->lock_all_site && is_in_lock_epoch(window, call->site)) ||
        !may_lock(window, call->site, rank == window->rank)) {
        return run_unchanged(call, window);
    }

    Member *target = &window->members[rank];
    if (target->lock) {
        REPORT_EPOCH(
            window, call->site, target->lock_site,
            "Call MPI_Win_unlock before you lock the same rank again.",
            "locked rank %d's window{here}, but it still held the lock that it took{there}.", rank);
        return leave_window(call, window, run_awaiting(call, window, OWN_UNLOCK_EVENT, rank));
    }

    target->lock = type == LOCK_EXCLUSIVE ? EXCLUSIVE_LOCK : SHARED_LOCK;
    target->lock_site = call->site;
    window->locks++;
    publish_member(window, rank);
    if (target->lock == EXCLUSIVE_LOCK) {
        note_exclusive_lock(rank == window->rank);
    }
    drop_snapshot(window);
    return leave_window(call, window, run_awaiting(call, window, UNLOCK_EVENT, rank));
}

int watch_win_lock_all(Call *call) {
    Window *window = enter_for_all(call, *last_argument(call));
    if (!window || is_in_lock_epoch(window, call->site) || !may_lock(window, call->site, true)) {
        return run_unchanged(call, window);
    }

    window->lock_all_site = call->site;
    if (window->published) {
        window->published->lock_all_site = call->site->index;
    }
    drop_snapshot(window);
    return leave_window(call, window, run_awaiting(call, window, UNLOCK_EVENT, ANY));
}

/* Runs a call that completes the accesses to `rank`, or to ANY rank. */
static int run_completing(Call *call, Window *window, int rank, bool reaches_target) {
    release_origin_buffers(window, rank, call->site);
    int error = run_awaiting(call, window, UNLOCK_EVENT, rank);
    if (rank == ANY) {
        window->local_flushes++;
        window->flushes += reaches_target;
    } else {
        window->members[rank].local_flushes++;
        window->members[rank].flushes += reaches_target;
    }
    if (reaches_target && (rank == ANY || window->locks == 1)) {
        window->pending_bytes = 0;
    }
    return error;
}

int watch_win_unlock(Call *call) {
    int rank = call->args[0];
    Window *window = enter_for_target(call, call->args[1], rank);
    if (!window) {
        return run_unchanged(call, window);
    }

    Member *target = &window->members[rank];
    if (window->lock_all_site) {
        REPORT_EPOCH(window, call->site, window->lock_all_site,
                     "End that epoch with MPI_Win_unlock_all.",
                     "called MPI_Win_unlock{here}, but it had locked the window with "
                     "MPI_Win_lock_all{there}.");
        return run_unchanged(call, window);
    }
    if (!target->lock) {
        REPORT_EPOCH(
            window, call->site, NULL,
            "Each MPI_Win_unlock needs an MPI_Win_lock before it that names the same rank.",
            "unlocked rank %d's window{here}, but it held no lock on that.", rank);
        return run_unchanged(call, window);
    }

    int error = run_completing(call, window, rank, true);
    if (target->lock == EXCLUSIVE_LOCK) {
        note_exclusive_unlock();
    }
    target->lock = UNLOCKED;
    window->locks--;
    publish_member(window, rank);
    return leave_window(call, window, error);
}

int watch_win_unlock_all(Call *call) {
    Window *window = enter_for_all(call, call->args[0]);
    if (window && !window->lock_all_site) {
        REPORT_EPOCH(window, call->site, NULL, "A lock from MPI_Win_lock ends with MPI_Win_unlock.",
                     "called MPI_Win_unlock_all{here}, but no epoch of MPI_Win_lock_all was open "
                     "on that window.");
    }
    if (!window || !window->lock_all_site) {
        return run_unchanged(call, window);
    }

    int error = run_completing(call, window, ANY, true);
    window->lock_all_site = NULL;
    if (window->published) {
        window->published->lock_all_site = UNKNOWN;
    }
    return leave_window(call, window, error);
}

static const char FLUSH_RULE[] =
    "A flush is allowed only in an epoch of MPI_Win_lock or MPI_Win_lock_all.";

static int flush(Call *call, bool reaches_target) {
    int rank = call->args[0];
    Window *window = enter_for_target(call, call->args[1], rank);
    if (!window) {
        return run_unchanged(call, window);
    }
    if (!window->lock_all_site && !window->members[rank].lock) {
        REPORT_EPOCH(window, call->site, NULL, FLUSH_RULE,
                     "called %s{here} for rank %d, but it held no lock on that rank's window.",
                     name_of(call->site), rank);
        return run_unchanged(call, window);
    }
    return leave_window(call, window, run_completing(call, window, rank, reaches_target));
}

static int flush_all(Call *call, bool reaches_target) {
    Window *window = enter_for_all(call, call->args[0]);
    if (!window) {
        return run_unchanged(call, window);
    }
    if (!window->lock_all_site && !window->locks) {
        REPORT_EPOCH(window, call->site, NULL, FLUSH_RULE,
                     "called %s{here}, but it held no lock on that window.", name_of(call->site));
        return run_unchanged(call, window);
    }
    return leave_window(call, window, run_completing(call, window, ANY, reaches_target));
}

int watch_flush(Call *call) {
    return flush(call, true);
}

int watch_flush_local(Call *call) {
    return flush(call, false);
}

int watch_flush_all(Call *call) {
    return flush_all(call, true);
}

int watch_flush_local_all(Call *call) {
    return flush_all(call, false);
}
