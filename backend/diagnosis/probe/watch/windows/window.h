/* Holds the state of a window, which the files of this folder share.
 *
 * An origin makes calls such as MPI_Put, and a target is the rank whose window they reach. They may
 * be made only in an epoch, which a fence, a lock or MPI_Win_start opens. Ranks in this folder are
 * those of the window, except in the record. Unless a function says otherwise, the record must be
 * locked when it is called. */
#pragma once
#include "../checks/violations.h"
#include "../requests.h"
#include "windows.h"
#pragma GCC visibility push(hidden)

enum Flavor { OWN_MEMORY, ALLOCATED_MEMORY, SHARED_MEMORY, DYNAMIC_MEMORY };

/* How far this rank has come with one member of a window. */
typedef struct {
    Number posts, starts, completes;
    bool is_post_unchecked;
    enum Lock lock;
    const CallSite *lock_site;
    /* The number of calls that have completed this rank's accesses to the member, and of those that
     * have completed them at the origin. */
    Number flushes, local_flushes;
    WindowPeer *published;
} Member;

/* The epoch of MPI_Win_start or of MPI_Win_post. Its site is NULL unless it is open. */
typedef struct {
    const CallSite *site;
    int assertions;
    int size;
    int *ranks;
} GroupEpoch;

/* A copy of the window's first bytes, as they were when an epoch began. */
typedef struct {
    unsigned char *bytes;
    Number length;
    enum EpochKind epoch_kind;
    Number epoch, contacts;
} Snapshot;

/* Memory that is attached to a dynamic window. */
typedef struct Attachment {
    uintptr_t address, bytes;
    const CallSite *site;
    Region *published;
    struct Attachment *next;
} Attachment;

typedef struct Hold Hold;

typedef struct Window {
    Handle handle;
    uint64_t id;
    Group group;
    int rank;
    const CallSite *site;
    enum Flavor flavor;
    const char *base;
    Number bytes, unit;
    /* This is NULL if the record had no room for the window. */
    WindowPart *published;

    Number fences;
    const CallSite *fence_site;
    int fence_assertions;
    /* The value of `contacts()` just after the last fence. */
    Number fence_contacts;
    /* The site of the first access that only a fence can complete. */
    const CallSite *unfenced_site;

    GroupEpoch start, post;
    Number posts;
    /* The number of members that are locked one by one. */
    int locks;
    const CallSite *lock_all_site;
    /* These count as in a Member, for the calls that complete the accesses to all members. */
    Number flushes, local_flushes;
    /* MPI may not have moved this much yet. */
    Number pending_bytes;
    /* The accesses whose buffers are busy. */
    Hold *holds;
    int hold_count;
    /* After one mistake the state says little, so no other is reported. */
    bool is_confused;

    /* The stack that holds the window's memory, if one does. */
    uintptr_t stack_start, stack_end;
    /* The call that has freed the window's memory, if one has. */
    const CallSite *freed_at;
    bool is_memory_reported;
    Snapshot snapshot;
    Attachment *attachments;
    int attachment_count;

    struct Window *next;
    Member members[];
} Window;

/* lifetime.c */
/* The living windows, as a list. */
extern Window *_Atomic windows;
Window *window_of(Word handle);
/* Enters a call, and returns its window. That is NULL if the watch does not know it. */
Window *enter_window(Call *call, Word handle);
void publish_member(Window *window, int rank);

/* epochs.c */
/* Reports the first mistake in a window's epochs, and does nothing for later ones. `words` is its
 * advice, and the rest is its message. */
#define REPORT_EPOCH(window, here, there, words, ...)                                          \
    do {                                                                                       \
        if (!(window)->is_confused) {                                                          \
            (window)->is_confused = true;                                                      \
            forget_origin_buffers(window);                                                     \
            report(                                                                            \
                (Mistake){                                                                     \
                    .rule = WINDOW_EPOCH, .site = here, .other_site = there, .advice = words}, \
                __VA_ARGS__);                                                                  \
        }                                                                                      \
    } while (0)

/* Returns the site of a call that has opened a lock's epoch, if one is open. */
const CallSite *open_lock_site(const Window *window);
/* Each of these reports a call that is made in an epoch of another kind, and returns whether it
 * did. */
bool is_in_lock_epoch(Window *window, const CallSite *site);
bool is_in_start_epoch(Window *window, const CallSite *site);
bool is_in_post_epoch(Window *window, const CallSite *site);
bool is_in_fence_epoch(Window *window, const CallSite *site);
/* Reports an epoch that is still open when the window, or MPI, comes to its end. */
void check_all_closed(Window *window, const CallSite *site);
/* Runs a call that may have to wait for something that `rank`, or ANY of the epoch's ranks, does.
 */
int run_awaiting(Call *call, Window *window, enum WindowEvent event, int rank);
/* Call this when MPI has returned an error to the program. `window` may be NULL. */
void note_failure(const Call *call, Window *window);
/* Leaves a call that opens or closes an epoch. `window` may be NULL. */
int leave_window(Call *call, Window *window, int error);

/* groups.c */
int run_in_start_epoch(Call *call, Window *window);

/* memory.c */
/* Notes the calling thread's stack, if the window's memory lies in it. */
void find_stack(Window *window);

/* Reports a window whose memory is gone. */
void check_window_memory(Window *window, const Call *call);

/* attachments.c */
void drop_attachments(Window *window);

/* changes.c */
void take_snapshot(Window *window, const CallSite *site, enum EpochKind kind, Number epoch);
/* Logs how the window differs from its snapshot, and drops that. */
void log_changes(Window *window, const CallSite *site, Number contacts, int assertions);
void drop_snapshot(Window *window);

/* ordering.c */
/* This grows with every call through which the rank may hear from another, or tell it anything. */
Number contacts(void);
/* These take a call that has just been entered out of that count. A shared lock, an unlock or a
 * flush is left out only as far as phases go. */
void discount_access(void);
void discount_lock_call(void);
/* Returns the phase in which an access begins, or 0 if the rank may have heard from another since
 * its last collective. The access's call must have been entered and discounted. */
Number phase_of(const Access *access);
void note_exclusive_lock(bool is_on_own_window);
void note_exclusive_unlock(void);

/* access_log.c */
/* `rank` is the target. `data` is what a put writes, or NULL if that is not in one piece. */
void log_access(const Window *window, int rank, Access *access, const void *data);
void log_opening(const Window *window, const CallSite *site, Opening opening);
/* Gives a phase to the logged accesses under shared locks that are still under way. */
void log_crossing(Number phase);

/* origin_buffers.c */
/* `request` may be NULL. `identity` is as for `release_repeated_buffers`. */
void hold_origin_buffers(const Call *call, Window *window, int rank, Request *request,
                         uint64_t identity);
/* Lets an access take the buffers of the one before it, if both have the same identity other than
 * 0. */
void release_repeated_buffers(Window *window, uint64_t identity);
/* Call this before a call that completes the accesses to `rank`, or to ANY rank. */
void release_origin_buffers(Window *window, int rank, const CallSite *completer);
void forget_origin_buffers(Window *window);

static inline bool is_member(const Window *window, int rank) {
    return rank >= 0 && rank < window->group.size;
}

static inline const char *name_of(const CallSite *site) {
    return site->function->name;
}

/* These give an access its `batch` and its `local_batch`. */
static inline Number batch_of(const Window *window, int rank) {
    return window->flushes + window->members[rank].flushes;
}

static inline Number local_batch_of(const Window *window, int rank) {
    return window->local_flushes + window->members[rank].local_flushes;
}

#pragma GCC visibility pop
