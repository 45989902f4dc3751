/* Logs a sample of the accesses and epochs, which the server compares with those of other ranks. */
#include "../memory/copies.h"
#include "window.h"

/* Strict mode logs this many times as much from each site. */
enum { STRICT_FACTOR = 4 };

enum { ACCESSES_PER_SITE = 48, ACCESSES_PER_SITE_AND_EPOCH = 16, OPENINGS_PER_SITE = 16 };

static int scaled(int limit) {
    return is_strict ? STRICT_FACTOR * limit : limit;
}

/* What is needed to tell later whether a logged access under a shared lock is still under way. */
typedef struct {
    Handle handle;
    uint64_t window;
    int rank;
    bool fetches;
    Number batch, local_batch;
    Access *published;
} Candidate;

static Candidate candidates[MAX_ACCESSES];
static int candidate_count;

void log_crossing(Number phase) {
    for (int i = 0; i < candidate_count; i++) {
        const Candidate *candidate = &candidates[i];
        const Window *window = window_of(candidate->handle);
        if (!window || window->id != candidate->window) {
            continue;
        }
        bool has_arrived =
            candidate->fetches && candidate->local_batch != local_batch_of(window, candidate->rank);
        if (candidate->batch == batch_of(window, candidate->rank) && !has_arrived) {
            candidate->published->crossed_phase = phase;
        }
    }
    candidate_count = 0;
}

/* Keeps the access that reaches farthest. The rank's own unit stands in for the target's. */
static void note_reach(const Window *window, const Access *access) {
    enum { SLOTS = 2 * MAX_ACCESSES };

    static struct {
        uint64_t key;
        Number reach;
        Access *published;
    } table[SLOTS];

    static int count;

    uint64_t manner = (access->site * 8 + access->kind) * 8 + access->epoch_kind;
    uint64_t key = mix(mix(window->id, manner), access->target);
    size_t slot = key % SLOTS;
    while (table[slot].published && table[slot].key != key) {
        slot = (slot + 1) % SLOTS;
    }

    Number reach = access->displacement * window->unit + access->end;
    if (!table[slot].published) {
        if (count == MAX_ACCESSES) {
            record->header.one_sided.targets_are_full = true;
            return;
        }
        table[slot].key = key;
        table[slot].published = &record->farthest_accesses[count++];
        record->header.one_sided.farthest_accesses = count;
    } else if (reach <= table[slot].reach) {
        return;
    }
    table[slot].reach = reach;
    *table[slot].published = *access;
}

static bool is_in_sample(const Access *access) {
    static struct {
        int total, in_epoch;
        uint64_t epoch;
    } sites[MAX_SITES];

    uint64_t epoch = mix(access->window, access->epoch + access->batch);
    if (sites[access->site].epoch != epoch) {
        sites[access->site].epoch = epoch;
        sites[access->site].in_epoch = 0;
    }
    if (sites[access->site].total >= scaled(ACCESSES_PER_SITE) ||
        sites[access->site].in_epoch >= scaled(ACCESSES_PER_SITE_AND_EPOCH)) {
        return false;
    }
    sites[access->site].total++;
    sites[access->site].in_epoch++;
    return true;
}

void log_access(const Window *window, int rank, Access *access, const void *data) {
    static int count;
    note_reach(window, access);
    /* Without a valid epoch, only the access's bounds can be judged. */
    if (window->is_confused || count == MAX_ACCESSES || !is_in_sample(access)) {
        return;
    }

    Number length = access->end - access->first;
    length = length < SAMPLE_BYTES ? length : SAMPLE_BYTES;
    if (data && copy_if_readable(access->data, (Word)data, length)) {
        access->data_bytes = length;
    }
    Access *published = &record->accesses[count++];
    *published = *access;
    record->header.one_sided.accesses = count;

    bool is_shared =
        access->epoch_kind == LOCK_EPOCH && window->members[rank].lock != EXCLUSIVE_LOCK;
    if (is_strict && is_shared) {
        candidates[candidate_count++] = (Candidate){
            .handle = window->handle,
            .window = window->id,
            .rank = rank,
            .fetches = access->fetches,
            .batch = access->batch,
            .local_batch = access->local_batch,
            .published = published,
        };
    }
}

/* Each MPI has other values for its assertions. */
static Number portable_assertions(Number assertions) {
    return (assertions & MODE_NOCHECK ? NO_CHECK : 0) | (assertions & MODE_NOSTORE ? NO_STORE : 0) |
           (assertions & MODE_NOPUT ? NO_PUT : 0) | (assertions & MODE_NOPRECEDE ? NO_PRECEDE : 0) |
           (assertions & MODE_NOSUCCEED ? NO_SUCCEED : 0);
}

void log_opening(const Window *window, const CallSite *site, Opening opening) {
    static int count;
    static int logged[MAX_SITES];
    if (window->is_confused || count == MAX_OPENINGS ||
        logged[site->index] >= scaled(OPENINGS_PER_SITE)) {
        return;
    }
    logged[site->index]++;

    opening.window = window->id;
    opening.site = site->index;
    opening.assertions = portable_assertions(opening.assertions);
    record->openings[count++] = opening;
    record->header.one_sided.openings = count;
}
