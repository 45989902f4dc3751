/* Follows each window from the call that makes it to the call that frees it. */
#include "window.h"
#include <stdlib.h>

Window *_Atomic windows;

Window *window_of(Word handle) {
    Window *window = windows;
    while (window && window->handle != (Handle)handle) {
        window = window->next;
    }
    return window;
}

Window *enter_window(Call *call, Word handle) {
    enter(call);
    Window *window = window_of(handle);
    if (window) {
        check_window_memory(window, call);
    }
    return window;
}

void publish_member(Window *window, int rank) {
    static int count;
    Member *member = &window->members[rank];
    if (!member->published && count == MAX_WINDOW_PEERS) {
        record->header.one_sided.peers_are_full = true;
        return;
    }
    if (!member->published) {
        member->published = &record->window_peers[count++];
        record->header.one_sided.window_peers = count;
    }
    *member->published = (WindowPeer){
        .window = window->id,
        .peer = window->group.ranks[rank],
        .posts = member->posts,
        .starts = member->starts,
        .completes = member->completes,
        .is_post_unchecked = member->is_post_unchecked,
        .lock = member->lock,
        .lock_site = member->lock ? member->lock_site->index : UNKNOWN,
    };
}

static void publish_window(Window *window) {
    static int count;
    if (count == MAX_WINDOWS) {
        return;
    }
    window->published = &record->windows[count++];
    *window->published = (WindowPart){
        .id = window->id,
        .site = window->site->index,
        .is_dynamic = window->flavor == DYNAMIC_MEMORY,
        .bytes = window->bytes,
        .unit = window->unit,
        .lock_all_site = UNKNOWN,
    };
    record->header.one_sided.windows = count;
}

static void forget_window(Window *window) {
    if (windows == window) {
        windows = window->next;
    }
    for (Window *other = windows; other; other = other->next) {
        if (other->next == window) {
            other->next = window->next;
        }
    }

    drop_attachments(window);
    forget_origin_buffers(window);
    free(window->holds);
    drop_snapshot(window);
    free(window->start.ranks);
    free(window->post.ranks);
    free(window);
}

/* Call this once the window has been made. The record must not be locked. */
static void add_window(Call *call, enum Flavor flavor, const void *base, Number bytes,
                       Number unit) {
    Handle handle = *(Handle *)*last_argument(call);
    lock();
    /* A callback may have freed an earlier window with this handle, unseen. */
    Window *stale = window_of(handle);
    if (stale) {
        forget_window(stale);
    }

    const Context *context = context_of(handle);
    Window *window =
        context ? calloc(1, sizeof *window + context->members.size * sizeof(Member)) : NULL;
    if (window) {
        *window = (Window){
            .handle = handle,
            .id = context->id,
            .group = context->members,
            .rank = context->rank,
            .site = call->site,
            .flavor = flavor,
            .base = base,
            .bytes = bytes,
            .unit = unit,
            .next = windows,
        };
        windows = window;
        publish_window(window);
        find_stack(window);
    } else {
        record->header.one_sided.peers_are_full = true;
        record->header.one_sided.targets_are_full = true;
    }
    if (flavor == SHARED_MEMORY) {
        record->header.one_sided.may_order_unseen = true;
    }
    unlock();
}

int watch_win_create(Call *call) {
    enum { BASE, SIZE, UNIT };

    int error = watch_window_creation(call);
    if (!error) {
        add_window(call, OWN_MEMORY, (const void *)call->args[BASE], call->args[SIZE],
                   count_of(call, call->args[UNIT]));
    }
    return error;
}

int watch_win_create_dynamic(Call *call) {
    int error = watch_window_creation(call);
    if (!error) {
        add_window(call, DYNAMIC_MEMORY, NULL, 0, 1);
    }
    return error;
}

static int allocate(Call *call, enum Flavor flavor) {
    enum { SIZE, UNIT, INFO, COMMUNICATOR, BASE };

    int error = watch_window_allocation(call);
    if (!error) {
        const void *const *base = (const void **)call->args[BASE];
        add_window(call, flavor, base ? *base : NULL, call->args[SIZE],
                   count_of(call, call->args[UNIT]));
    }
    return error;
}

int watch_win_allocate(Call *call) {
    return allocate(call, ALLOCATED_MEMORY);
}

int watch_win_allocate_shared(Call *call) {
    return allocate(call, SHARED_MEMORY);
}

int watch_win_free(Call *call) {
    lock();
    Window *window = call->args[0] ? window_of(*(Handle *)call->args[0]) : NULL;
    if (window) {
        check_all_closed(window, call->site);
        /* Many programs free a window's memory just before the window, when nothing reaches it any
         * more. That does no harm with today's MPIs. */
        if (is_strict) {
            check_window_memory(window, call);
        }
        /* MPI may free the memory itself, and another thread may then get the same handle. */
        forget_window(window);
    }
    unlock();

    int error = watch_window_free(call);
    if (error) {
        lock();
        note_failure(call, NULL);
        unlock();
    }
    return error;
}

void check_windows_at_finalize(const CallSite *finalize_site) {
    for (Window *window = windows; window; window = window->next) {
        check_all_closed(window, finalize_site);
    }
}
