/* Follows the epochs between chosen ranks: an origin's MPI_Win_start and MPI_Win_complete, and a
 * target's MPI_Win_post and MPI_Win_wait. */

#include "window.h"
#include <stdlib.h>

enum { GROUP, ASSERTIONS, HANDLE };

/* Returns the rank in the window of a rank of MPI_COMM_WORLD, or -1. */
static int rank_in_window(const Window *window, int world_rank) {
    if (is_member(window, world_rank) && window->group.ranks[world_rank] == world_rank) {
        return world_rank;
    }
    int rank = window->group.size - 1;
    while (rank >= 0 && window->group.ranks[rank] != world_rank) {
        rank--;
    }
    return rank;
}

/* Puts the group's ranks in the window into `epoch`, and returns whether it could. */
static bool translate_group(const Call *call, const Window *window, GroupEpoch *epoch) {
    const Group *group = members_of_group(call->args[GROUP]);
    free(epoch->ranks);
    epoch->ranks = group ? calloc(group->size + 1, sizeof *epoch->ranks) : NULL;
    epoch->size = epoch->ranks ? group->size : 0;
    for (int i = 0; i < epoch->size; i++) {
        epoch->ranks[i] = rank_in_window(window, group->ranks[i]);
    }
    return epoch->ranks != NULL;
}

/* Opens the epoch of a start or a post, and returns whether its group is valid. */
static bool open_epoch(const Call *call, Window *window, GroupEpoch *epoch) {
    bool is_valid = translate_group(call, window, epoch);
    for (int i = 0; is_valid && i < epoch->size; i++) {
        if (!is_member(window, epoch->ranks[i])) {
            REPORT_EPOCH(window, call->site, window->site,
                         "The group must consist of ranks of the window's communicator.",
                         "gave %s{here} a group whose rank %d has no part in the window that "
                         "%s made{there}.",
                         name_of(call->site), i, name_of(window->site));
            is_valid = false;
        }
    }
    if (!is_valid) {
        window->is_confused = true;
        record->header.one_sided.peers_are_full = true;
        return false;
    }
    epoch->site = call->site;
    epoch->assertions = call->args[ASSERTIONS];
    return true;
}

static bool is_own_window_locked(Window *window, const CallSite *site) {
    bool is_locked = window->lock_all_site || window->members[window->rank].lock;
    return is_locked && is_in_lock_epoch(window, site);
}

int watch_win_post(Call *call) {
    Window *window = enter_window(call, call->args[HANDLE]);
    if (!window || is_in_post_epoch(window, call->site) ||
        is_own_window_locked(window, call->site) || !open_epoch(call, window, &window->post)) {
        return leave_window(call, window, run(call, FOR_SOMETHING));
    }

    window->posts++;
    for (int i = 0; i < window->post.size; i++) {
        int rank = window->post.ranks[i];
        Member *origin = &window->members[rank];
        origin->posts++;
        origin->is_post_unchecked = window->post.assertions & MODE_NOCHECK;
        publish_member(window, rank);
        log_opening(window, call->site,
                    (Opening){.epoch_kind = POST_EPOCH,
                              .epoch = window->posts,
                              .peer = window->group.ranks[rank],
                              .ordinal = origin->posts,
                              .assertions = window->post.assertions});
    }

    take_snapshot(window, call->site, POST_EPOCH, window->posts);
    int error = leave_window(call, window, run(call, FOR_SOMETHING));
    window->snapshot.contacts = contacts();
    return error;
}

/* With MPI_MODE_NOCHECK, no call of the epoch waits for a post. */
int run_in_start_epoch(Call *call, Window *window) {
    if (window->start.assertions & MODE_NOCHECK) {
        return run(call, FOR_SOMETHING);
    }
    return run_awaiting(call, window, POST_EVENT, ANY);
}

int watch_win_start(Call *call) {
    Window *window = enter_window(call, call->args[HANDLE]);
    if (!window || is_in_start_epoch(window, call->site) || is_in_lock_epoch(window, call->site) ||
        is_in_fence_epoch(window, call->site) || !open_epoch(call, window, &window->start)) {
        return leave_window(call, window, run(call, FOR_SOMETHING));
    }

    for (int i = 0; i < window->start.size; i++) {
        int rank = window->start.ranks[i];
        Member *target = &window->members[rank];
        target->starts++;
        publish_member(window, rank);
        log_opening(window, call->site,
                    (Opening){.epoch_kind = START_EPOCH,
                              .epoch = target->starts,
                              .peer = window->group.ranks[rank],
                              .ordinal = target->starts,
                              .assertions = window->start.assertions});
    }
    return leave_window(call, window, run_in_start_epoch(call, window));
}

static void report_unopened(Window *window, const CallSite *site, const char *opener) {
    REPORT_EPOCH(window, site, NULL,
                 "An origin calls MPI_Win_start and then MPI_Win_complete. A target calls "
                 "MPI_Win_post and then MPI_Win_wait, or MPI_Win_test until that succeeds.",
                 "called %s{here}, but no epoch of %s was open on that window.", name_of(site),
                 opener);
}

int watch_win_complete(Call *call) {
    Window *window = enter_window(call, call->args[0]);
    if (window && !window->start.site) {
        report_unopened(window, call->site, "MPI_Win_start");
    }
    if (!window || !window->start.site) {
        return leave_window(call, window, run(call, FOR_SOMETHING));
    }

    /* A target may see its part end while this call still waits for another target. */
    for (int i = 0; i < window->start.size; i++) {
        window->members[window->start.ranks[i]].completes++;
        publish_member(window, window->start.ranks[i]);
    }
    release_origin_buffers(window, ANY, call->site);
    int error = run_in_start_epoch(call, window);
    window->start.site = NULL;
    window->pending_bytes = 0;
    return leave_window(call, window, error);
}

int watch_win_wait(Call *call) {
    Number contacts_before = contacts();
    Window *window = enter_window(call, call->args[0]);
    if (window && !window->post.site) {
        report_unopened(window, call->site, "MPI_Win_post");
    }
    if (!window || !window->post.site) {
        return leave_window(call, window, run(call, FOR_SOMETHING));
    }

    log_changes(window, call->site, contacts_before, 0);
    int error = run_awaiting(call, window, COMPLETE_EVENT, ANY);
    window->post.site = NULL;
    return leave_window(call, window, error);
}

int watch_win_test(Call *call) {
    lock();
    Window *window = window_of(call->args[0]);
    if (window && !window->post.site) {
        report_unopened(window, call->site, "MPI_Win_post");
    }
    unlock();

    int error = run_poll(call);
    if (error) {
        lock();
        note_failure(call, window);
        unlock();
    } else if (window && *(int *)call->args[1]) {
        enter_found();
        window->post.site = NULL;
        drop_snapshot(window);
        unlock();
    }
    return error;
}
