/* Follows the memory that is attached to dynamic windows. */
#include "window.h"
#include <stdlib.h>

enum { MAX_ATTACHMENTS = 1024 };

enum { HANDLE, BASE, SIZE };

/* Enters a call that needs a dynamic window. Returns NULL unless it has one. */
static Window *enter_dynamic(Call *call) {
    Window *window = enter_window(call, call->args[HANDLE]);
    if (window && window->flavor != DYNAMIC_MEMORY) {
        report((Mistake){.rule = WINDOW_ACCESS,
                         .site = call->site,
                         .other_site = window->site,
                         .advice =
                             "Only a window from MPI_Win_create_dynamic can have memory attached."},
               "called %s{here} on a window that %s made{there}.", name_of(call->site),
               name_of(window->site));
        return NULL;
    }
    return window;
}

static void check_overlap(const Window *window, const Call *call) {
    uintptr_t address = call->args[BASE];
    uintptr_t end = address + call->args[SIZE];
    for (const Attachment *known = window->attachments; known && address < end;
         known = known->next) {
        if (known->bytes && address < known->address + known->bytes && known->address < end) {
            report((Mistake){.rule = WINDOW_ACCESS,
                             .site = call->site,
                             .other_site = known->site,
                             .advice = "The parts of a dynamic window must not overlap."},
                   "attached memory to a window{here} that overlaps what it had attached{there}.");
            return;
        }
    }
}

static void add_attachment(Window *window, const Call *call) {
    static int count;
    Region *published = NULL;
    if (count < MAX_REGIONS) {
        published = &record->regions[count++];
        *published = (Region){window->id, call->args[BASE], call->args[SIZE], UNKNOWN};
        record->header.one_sided.regions = count;
    } else {
        record->header.one_sided.regions_are_full = true;
    }

    /* Once one attachment is not kept, the count stays at its limit. */
    Attachment *attachment =
        window->attachment_count < MAX_ATTACHMENTS ? malloc(sizeof *attachment) : NULL;
    if (!attachment) {
        window->attachment_count = MAX_ATTACHMENTS;
        return;
    }
    *attachment = (Attachment){call->args[BASE], call->args[SIZE], call->site, published,
                               window->attachments};
    window->attachments = attachment;
    window->attachment_count++;
}

int watch_win_attach(Call *call) {
    Window *window = enter_dynamic(call);
    if (window) {
        check_overlap(window, call);
    }
    int error = run(call, FOR_SOMETHING);
    if (window && !error) {
        add_attachment(window, call);
    }
    return leave_window(call, NULL, error);
}

static void remove_attachment(Window *window, const Call *call) {
    bool are_all_kept = window->attachment_count < MAX_ATTACHMENTS;
    Attachment **link = &window->attachments;
    while (*link && (*link)->address != call->args[BASE]) {
        link = &(*link)->next;
    }

    Attachment *attachment = *link;
    if (attachment) {
        if (attachment->published) {
            attachment->published->detached_after = window->fences;
        }
        *link = attachment->next;
        window->attachment_count -= are_all_kept;
        free(attachment);
    } else if (are_all_kept) {
        report(
            (Mistake){.rule = WINDOW_ACCESS,
                      .site = call->site,
                      .advice = "MPI_Win_detach needs the very address that MPI_Win_attach got."},
            "called MPI_Win_detach{here} for memory that was not attached to that window.");
    }
}

int watch_win_detach(Call *call) {
    Window *window = enter_dynamic(call);
    if (window) {
        remove_attachment(window, call);
    }
    return leave_window(call, NULL, run(call, FOR_SOMETHING));
}

void drop_attachments(Window *window) {
    while (window->attachments) {
        Attachment *attachment = window->attachments;
        window->attachments = attachment->next;
        free(attachment);
    }
}
