/* This is a fast path for a test that repeats the one before. A program may test between every two
 * steps of its work, as hpcc does, and nearly always finds nothing. */
#pragma once
#include "watch.h"

static inline void count_poll(const CallSite *site) {
    site->published->calls++;
    record->header.polls++;
    record->header.poll_site = site->index;
}

static inline int request_count_in(const Word *args, enum Completion which) {
    return which == SINGLE ? 1 : (int)args[0];
}

static inline const Handle *requests_in(const Word *args, enum Completion which) {
    return (Handle *)args[which == SINGLE ? 0 : 1];
}

/* Returns the flag or the count through which a test says what it has found. */
static inline int found_in(const Word *args, enum Completion which) {
    switch (which) {
    case SINGLE:
        return *(int *)args[1];
    case ONE_OF:
        return *(int *)args[3];
    default:
        return *(int *)args[2];
    }
}

/* What must outlast MPI's own call, which overwrites the handle of a request that it completes. */
typedef struct {
    Word args[5];
    Handle handle;
    Status spare;
} QuickTest;

int end_quick_test(Symbol *symbol, QuickTest *test, enum Completion which, int error)
    __attribute__((visibility("hidden")));

static inline void on_quick_return(const bool *unused) {
    (void)unused;
    depth = 0;
}

/* Returns the call's site if this is a test of one request that repeats the one before and need not
 * be timed. Otherwise it returns NULL. */
static inline const CallSite *repeated_site(Symbol *symbol, const void *caller,
                                            enum Completion which, const Word *args) {
    const CallSite *site = atomic_load_explicit(&symbol->last_poller, memory_order_acquire);
    bool is_repeat = site && site->key == caller && !depth && request_count_in(args, which) == 1 &&
                     requests_in(args, which) && site->published->calls < site->untimed_until;
    return __builtin_expect(is_repeat, true) ? site : NULL;
}

/* Runs the test, and leaves the fast path only if that finds something or fails. `args` must have
 * five words. */
static inline __attribute__((always_inline)) int
test_quickly(Symbol *symbol, const CallSite *site, enum Completion which, int arity, Word *args) {
    QuickTest test;
    status_in(&args[arity - 1], &test.spare);
    test.handle = *requests_in(args, which);
    test.args[0] = args[0];
    test.args[1] = args[1];
    test.args[2] = args[2];
    test.args[3] = args[3];
    test.args[4] = args[4];
    /* This keeps `test` in memory. In registers it would cost twice as much, for saving and
     * restoring the caller's. */
    __asm__("" : "+m"(test));

    count_poll(site);
    __attribute__((cleanup(on_quick_return))) const bool is_inside = true;
    depth = 1;
    typedef int Test(Word, Word, Word, Word, Word);
    Test *real = (Test *)(void *)symbol->real;
    int error = real(args[0], args[1], args[2], args[3], args[4]);
    if (__builtin_expect(error || found_in(test.args, which) > 0, false)) {
        return end_quick_test(symbol, &test, which, error);
    }
    return 0;
}
