/* Follows MPI_Put, MPI_Get and the accumulating calls, in all of their forms. */
#include "../requests.h"
#include "../arguments/parameters.h"
#include "../checks/datatypes.h"
#include "window.h"

/* An access is given the time to move this many bytes more than it has. */
enum { OVERHEAD_BYTES = 200 };

/* The count and the type of one side of a call. */
typedef struct {
    Number count;
    Handle type;
    Shape shape;
} Amount;

/* Returns false if the call has no such side, or if its count or its type is invalid. */
static bool find_amount(const Call *call, enum Side side, Amount *amount) {
    const SidePositions *at = &call->symbol->signature->sides[side];
    if (at->datatype == ABSENT) {
        return false;
    }
    amount->count = at->count == ABSENT ? 1 : count_of(call, call->args[at->count]);
    amount->type = call->args[at->datatype];
    return amount->count >= 0 && find_shape(amount->type, &amount->shape);
}

static Number bytes_in(const Amount *amount) {
    return amount->count * amount->shape.size;
}

static bool is_dense(const Amount *amount) {
    const Shape *shape = &amount->shape;
    return shape->size == shape->true_extent &&
           (amount->count == 1 || shape->extent == shape->size);
}

static enum AccessKind kind_of(const Call *call) {
    const Signature *signature = call->symbol->signature;
    bool gives = signature->sides[OUTGOING].buffer != ABSENT;
    bool takes = signature->sides[INCOMING].buffer != ABSENT;
    if (signature->reduction != ABSENT) {
        return (Handle)call->args[signature->reduction] == mpi.no_op ? ATOMIC_READ : ATOMIC_UPDATE;
    }
    if (gives && takes) {
        return ATOMIC_UPDATE;
    }
    return gives ? PUT : GET;
}

static Number displacement_of(const Call *call) {
    return call->args[call->symbol->signature->sides[REMOTE].peer + 1];
}

static bool has_request(const Call *call) {
    return has_trait(call, NONBLOCKING);
}

static COLD void report_missing_epoch(Window *window, const CallSite *site, int rank) {
    if (window->start.site) {
        REPORT_EPOCH(window, site, window->start.site,
                     "An epoch of MPI_Win_start reaches only the ranks of its group.",
                     "called %s{here} for rank %d, which is not in the group that it gave to "
                     "MPI_Win_start{there}.",
                     name_of(site), rank);
    } else if (window->locks) {
        REPORT_EPOCH(window, site, open_lock_site(window),
                     "MPI_Win_lock names the target, and not the rank that calls it.",
                     "called %s{here} for rank %d, but its MPI_Win_lock{there} locked another "
                     "rank's window.",
                     name_of(site), rank);
    } else if (window->fence_site) {
        REPORT_EPOCH(
            window, site, window->fence_site,
            "That assertion promises that no one-sided call follows the fence.",
            "called %s{here}, but it had given MPI_MODE_NOSUCCEED to the MPI_Win_fence{there}.",
            name_of(site));
    } else {
        REPORT_EPOCH(
            window, site, NULL,
            "A one-sided call must come between two calls of MPI_Win_fence, between "
            "MPI_Win_lock and MPI_Win_unlock, or between MPI_Win_start and MPI_Win_complete.",
            "called %s{here} outside any epoch.", name_of(site));
    }
}

/* Returns the kind of the epoch that an access to `rank` belongs to, and reports if there is none.
 */
static enum EpochKind epoch_for(Window *window, const Call *call, int rank) {
    const Member *target = &window->members[rank];
    if (window->lock_all_site || target->lock) {
        return LOCK_EPOCH;
    }

    bool is_started = window->start.site && target->starts > target->completes;
    bool is_fenced = window->fence_site && !(window->fence_assertions & MODE_NOSUCCEED) &&
                     !window->start.site && !window->locks;
    if (!is_started && !is_fenced) {
        report_missing_epoch(window, call->site, rank);
    } else if (has_request(call)) {
        REPORT_EPOCH(window, call->site, NULL,
                     "A one-sided call with a request is allowed only in an epoch of MPI_Win_lock "
                     "or MPI_Win_lock_all.",
                     "called %s{here}, but it held no lock on rank %d's window.",
                     name_of(call->site), rank);
    }
    return is_started ? START_EPOCH : FENCE_EPOCH;
}

/* Many programs move bytes as MPI_BYTE on one side only, which works between like machines. */
static bool do_types_differ(const Amount *local, const Amount *target) {
    static Number byte_text;
    if (!byte_text) {
        byte_text = intern_text("MPI_BYTE");
    }
    Number one = type_of(local->type).text;
    Number other = type_of(target->type).text;
    return one && other && one != other && one != byte_text && other != byte_text;
}

static COLD void report_difference(const Call *call, const char *role, const Amount *local,
                                   const Amount *target, const char *advice) {
    report((Mistake){.rule = WINDOW_ACCESS, .site = call->site, .advice = advice},
           "called %s{here} with %ld of %s %s, but %ld of %s at the target.", name_of(call->site),
           (long)local->count, type_name(local->type).text, role, (long)target->count,
           type_name(target->type).text);
}

/* What one side of the call gives must be just what the other takes. */
static void check_side(const Call *call, enum Side side, const Amount *target) {
    Amount local;
    if (!find_amount(call, side, &local) ||
        (local.type == target->type && local.count == target->count)) {
        return;
    }

    const Signature *signature = call->symbol->signature;
    bool is_result = side == INCOMING && signature->reduction != ABSENT;
    const char *role = is_result ? "for the result" : "at the origin";
    Number source_bytes = bytes_in(side == OUTGOING ? &local : target);
    if (source_bytes == 0) {
        return;
    }
    if (do_types_differ(&local, target)) {
        report_difference(call, role, &local, target,
                          "Both sides must have the same type, since MPI converts nothing.");
        return;
    }
    /* The standard's wording lets data fill only the start of what takes it, as in a receive. That
     * is hardly meant unless a derived type describes it. */
    bool is_plain = local.shape.is_predefined && target->shape.is_predefined;
    Number room = bytes_in(side == OUTGOING ? target : &local);
    if (source_bytes > room || (source_bytes < room && is_plain)) {
        report_difference(call, role, &local, target,
                          "Both sides must describe the same amount of data.");
    }
}

/* Returns the address of a buffer of the call, or NULL if it has none on that side. */
static const char *buffer_at(const Call *call, enum Side side) {
    int position = call->symbol->signature->sides[side].buffer;
    return position == ABSENT ? NULL : (const char *)call->args[position];
}

/* Returns the bytes that a put writes, if they are in one piece and in order on both sides. */
static const void *data_of(const Call *call, const Amount *target) {
    Amount origin;
    bool is_plain = find_amount(call, OUTGOING, &origin) && origin.shape.is_predefined &&
                    target->shape.is_predefined && is_dense(&origin) && is_dense(target) &&
                    bytes_in(&origin) == bytes_in(target);
    return is_plain ? buffer_at(call, OUTGOING) : NULL;
}

static void describe_access(Access *access, const Call *call, const Amount *target) {
    const Signature *signature = call->symbol->signature;
    /* An extent may be negative, which puts the last element first. */
    Number reach = (target->count - 1) * target->shape.extent;
    access->displacement = displacement_of(call);
    access->first = target->shape.true_start + (reach < 0 ? reach : 0);
    access->end = target->shape.true_start + target->shape.true_extent + (reach > 0 ? reach : 0);
    access->is_dense = is_dense(target);
    access->count = target->count;
    access->datatype = type_of(target->type).text;
    access->is_predefined = target->shape.is_predefined;
    access->fetches = signature->sides[INCOMING].buffer != ABSENT;
    access->buffer = (Word)buffer_at(call, access->kind == PUT ? OUTGOING : INCOMING);
    if (access->kind == ATOMIC_UPDATE && signature->reduction != ABSENT) {
        access->reduction = reduction_text(call->args[signature->reduction]);
    }
}

static void note_access(Window *window, const Call *call, int rank, enum EpochKind epoch_kind,
                        const Amount *target) {
    Access access = {
        .window = window->id,
        .site = call->site->index,
        .kind = kind_of(call),
        .target = window->group.ranks[rank],
        .epoch_kind = epoch_kind,
        .batch = batch_of(window, rank),
        .local_batch = local_batch_of(window, rank),
    };
    describe_access(&access, call, target);
    if (access.kind != ATOMIC_READ) {
        check_side(call, OUTGOING, target);
    }
    check_side(call, INCOMING, target);
    if (bytes_in(target) == 0) {
        return;
    }
    if (access.displacement < 0 && window->flavor != DYNAMIC_MEMORY) {
        report((Mistake){.rule = WINDOW_ACCESS, .site = call->site},
               "called %s{here} with target_disp = %ld, but it must be 0 or more.",
               name_of(call->site), (long)access.displacement);
        return;
    }

    if (epoch_kind == FENCE_EPOCH) {
        access.epoch = window->fences;
        /* The call has been discounted in full, and has yet to be left. */
        access.is_isolated = contacts() + 1 == window->fence_contacts;
    } else if (epoch_kind == START_EPOCH) {
        access.epoch = window->members[rank].starts;
    }
    Number phase = is_strict ? phase_of(&access) : 0;
    if (epoch_kind == LOCK_EPOCH && window->members[rank].lock != EXCLUSIVE_LOCK) {
        access.phase = phase;
    }
    /* The log does not show when a request completes, so the data counts as having arrived. */
    if (access.fetches && has_request(call)) {
        access.local_batch = UNKNOWN;
    }

    call->site->published->bytes += bytes_in(target);
    window->pending_bytes += bytes_in(target) + OVERHEAD_BYTES;
    log_access(window, rank, &access, access.kind == PUT ? data_of(call, target) : NULL);
}

/* A loop may fetch into one buffer again and again, if it only measures speed or does not want the
 * old values of what it updates. Returns a number that such calls share, or 0. */
static uint64_t identity_of(const Call *call, int rank) {
    Word buffer = (Word)buffer_at(call, INCOMING);
    uint64_t identity = mix(mix(SEED, call->site->index), buffer);
    if (kind_of(call) == GET) {
        identity = mix(mix(identity, rank), displacement_of(call));
    }
    return buffer ? identity : 0;
}

static int run_in_epoch(Call *call, Window *window, int rank, enum EpochKind epoch_kind) {
    switch (epoch_kind) {
    case LOCK_EPOCH:
        return run_awaiting(call, window, UNLOCK_EVENT, rank);
    case START_EPOCH:
        return run_in_start_epoch(call, window);
    default:
        return run(call, FOR_SOMETHING);
    }
}

static Request *add_request_of(Call *call, int error) {
    return !error && has_request(call) ? add_other_request(call) : NULL;
}

int watch_access(Call *call) {
    const Signature *signature = call->symbol->signature;
    if (signature->context == ABSENT) {
        return watch_time(call);
    }
    int rank = call->args[signature->sides[REMOTE].peer];
    uint64_t identity = identity_of(call, rank);
    lock();
    Window *window = window_of(call->args[signature->context]);
    if (window) {
        release_repeated_buffers(window, identity);
    }
    unlock();

    enter(call);
    discount_access();
    if (!window || !is_member(window, rank)) {
        int error = run(call, FOR_SOMETHING);
        add_request_of(call, error);
        return leave(call, error);
    }

    enum EpochKind epoch_kind = epoch_for(window, call, rank);
    Amount target;
    if (find_amount(call, REMOTE, &target)) {
        note_access(window, call, rank, epoch_kind, &target);
    }

    int error = run_in_epoch(call, window, rank, epoch_kind);
    Request *request = add_request_of(call, error);
    if (!error && epoch_kind == FENCE_EPOCH && !window->unfenced_site) {
        window->unfenced_site = call->site;
    }
    if (!error && (request || !has_request(call))) {
        hold_origin_buffers(call, window, rank, request, identity);
    }
    return leave_window(call, window, error);
}
