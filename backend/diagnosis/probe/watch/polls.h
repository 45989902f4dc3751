/* A short cut for a test that repeats the one before. A program may test between every two steps of its work, as
 * hpcc does, and nearly always finds nothing. */
#pragma once
#include "watch.h"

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

/* What must outlast MPI's own call, which overwrites the handle of a request that it completes. */
typedef struct {
    Word args[5];
    Handle handle;
    Status spare;
} QuickTest;

int end_quick_test(Symbol *symbol, QuickTest *test, enum Which which, int error) __attribute__((visibility("hidden")));

static inline void on_quick_return(const bool *unused) {
    (void)unused;
    depth = 0;
}

/* Where a test of one request repeats the one before and need not be timed, or else NULL. */
static inline const Place *repeated_place(Symbol *symbol, const void *caller, enum Which which, const Word *args) {
    const Place *place = atomic_load_explicit(&symbol->last_poller, memory_order_acquire);
    bool is_repeat = place && place->key == caller && !depth && request_count_in(args, which) == 1 &&
                     requests_in(args, which) && place->shown->calls < place->untimed_until;
    return __builtin_expect(is_repeat, true) ? place : NULL;
}

/* `args` has five words. */
static inline __attribute__((always_inline)) int
test_quickly(Symbol *symbol, const Place *place, enum Which which, int arity, Word *args) {
    QuickTest test;
    status_in(&args[arity - 1], &test.spare);
    test.handle = *requests_in(args, which);
    test.args[0] = args[0], test.args[1] = args[1], test.args[2] = args[2], test.args[3] = args[3], test.args[4] = args[4];
    /* In registers they would cost twice as much, for saving and restoring the caller's. */
    __asm__("" : "+m"(test));
    count_poll(place);
    __attribute__((cleanup(on_quick_return))) const bool is_inside = true;
    depth = 1;
    int error = ((int (*)(Word, Word, Word, Word, Word))(void *)symbol->real)(args[0], args[1], args[2], args[3], args[4]);
    return __builtin_expect(error || found_in(test.args, which) > 0, false) ? end_quick_test(symbol, &test, which, error) : 0;
}
