/* The clock, and a timeline that grows coarser instead of longer. */
#include "watch.h"
#include <time.h>

/* For all ranks together. */
enum { JOB_SPANS = 8192, LEAST_SPANS = 8 };

static Number monotonic(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

/* clock_gettime twice in each call would use up all that the watch may add. */
static inline Number ticks(void) {
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    Number count;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(count));
    return count;
#else
    return monotonic();
#endif
}

typedef struct {
    Number ticks, nanoseconds;
} Reading;

static Reading before_init, origin;
static double tick_length;

/* The closest of a few pairs, since the rank may lose its processor between the two of one. */
static Reading read_both(void) {
    Reading best = {0, 0};
    Number closest = INT64_MAX;
    for (int try = 0; try < 5; try++) {
        Number before = ticks(), nanoseconds = monotonic(), gap = ticks() - before;
        if (gap < closest)
            closest = gap, best = (Reading){before + gap / 2, nanoseconds};
    }
    return best;
}

void start_clock(void) { before_init = read_both(); }

static int spans, capacity;
/* Calls within this much time share a span. */
static Number grain, last_end;

/* MPI_Init takes long enough to measure a tick by. */
void set_clock(void) {
    origin = read_both();
    tick_length = (double)(origin.nanoseconds - before_init.nanoseconds) / (origin.ticks - before_init.ticks + 1);
    record->header.origin = origin.nanoseconds;
    capacity = JOB_SPANS / world_size;
    capacity = capacity > MAX_SPANS ? MAX_SPANS : capacity < LEAST_SPANS ? LEAST_SPANS : capacity;
}

Number now(void) { return (ticks() - origin.ticks) * tick_length; }

static inline bool merge(Span *into, const Span *next) {
    if (next->end - into->start >= grain)
        return false;
    into->end = next->end;
    into->in_mpi += next->in_mpi;
    into->calls += next->calls;
    if (next->longest > into->longest)
        into->longest = next->longest, into->site = next->site;
    return true;
}

/* Two neighbours now last a grain or more together, so about half of the room is free afterwards. */
static COLD void coarsen(void) {
    grain = 4 * (last_end / capacity + 1);
    int kept = 1;
    for (int at = 1; at < spans; at++)
        if (!merge(&record->spans[kept - 1], &record->spans[at]))
            record->spans[kept++] = record->spans[at];
    spans = kept < capacity ? kept : capacity - 1;
}

void add_time(const Place *place, Number start, Number end) {
    /* Threads' calls overlap, and an estimate for polls may reach back too far. */
    start = start < last_end ? last_end : start;
    last_end = end = end < start ? start : end;
    Span span = {start, end, end - start, 1, place->index, end - start};
    place->shown->time += span.in_mpi;
    record->header.in_mpi += span.in_mpi;
    if (spans && merge(&record->spans[spans - 1], &span))
        return;
    if (spans == capacity)
        coarsen();
    record->spans[spans++] = span;
    record->header.spans = spans;
}
