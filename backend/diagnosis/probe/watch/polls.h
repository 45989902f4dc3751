/* A short cut for a test that repeats the one before. A program may test between every two steps of its work, as
 * hpcc does, and nearly always finds nothing. */
#pragma once
#include "watch.h"

/* Reading the clock costs as much as a poll, so after its first polls a site has one timed in each so many. */
enum { POLLS_PER_SAMPLE = 61, QUICK_REQUESTS = 4 };

static inline bool is_timed(uint64_t poll) { return poll <= POLLS_PER_SAMPLE || poll % POLLS_PER_SAMPLE == 0; }

static inline void count_poll(const Place *place) {
    place->shown->calls++;
    record->header.polls++;
    record->header.poll_site = place->index;
}

static inline int request_count_in(const Word *args, enum Which which) { return which == THE_ONE ? 1 : (int)args[0]; }
static inline const Handle *requests_in(const Word *args, enum Which which) { return (Handle *)args[which != THE_ONE]; }

/* Of the argument that gets a flag or a count. */
static inline int found_in(const Word *args, enum Which which) {
    return *(int *)args[which == THE_ONE ? 1 : which == ONE_OF ? 3 : 2];
}

static inline void on_quick_return(const bool *unused) {
    (void)unused;
    depth = 0;
}

/* Returns false, having done nothing, for a call that must go the whole way. `args` has five words. */
static inline __attribute__((always_inline)) bool
test_quickly(Symbol *symbol, const void *caller, enum Which which, int arity, Word *args, int *error) {
    const Place *place = atomic_load_explicit(&symbol->last_poller, memory_order_acquire);
    int count = request_count_in(args, which);
    const volatile Handle *variables = requests_in(args, which);
    if (__builtin_expect(!place || place->key != caller || depth || fortran_caller || count < 1 || count > QUICK_REQUESTS ||
                         !variables || is_timed(place->shown->calls + 1), false))
        return false;
    Handle handles[QUICK_REQUESTS];
    Status spare[QUICK_REQUESTS];
    for (int at = 0; at < count; at++)
        handles[at] = variables[at];
    status_in(&args[arity - 1], spare);
    count_poll(place);
    __attribute__((cleanup(on_quick_return))) const bool is_inside = true;
    depth = 1;
    *error = ((int (*)(Word, Word, Word, Word, Word))(void *)symbol->real)(args[0], args[1], args[2], args[3], args[4]);
    if (__builtin_expect(*error || found_in(args, which) > 0, false))
        end_quick_test(&(Call){symbol, .args = {args[0], args[1], args[2], args[3], args[4]}}, which, handles, *error);
    return true;
}
