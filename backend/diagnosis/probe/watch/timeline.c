/* Keeps the clock, and a timeline that grows coarser instead of longer. */
#include "profile/starvation.h"
#include "watch.h"
#include <time.h>

/* All ranks together have about JOB_SPANS spans. */
enum { JOB_SPANS = 8192, MIN_SPANS = 8 };

Number read_clock(clockid_t clock) {
    struct timespec time = {0, 0};
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

/* Reads the processor's counter. Calling clock_gettime twice in each call would use up all the time
 * that the watch may add. */
static inline Number ticks(void) {
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    Number count;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(count));
    return count;
#else
    return read_clock(CLOCK_MONOTONIC);
#endif
}

typedef struct {
    Number ticks, nanoseconds;
} Reading;

static Reading before_init, origin;
static double tick_length;

/* Reads both clocks a few times, and returns the closest pair. The rank may lose its processor
 * between the two readings of one pair. */
static Reading read_clocks(void) {
    Reading best = {0, 0};
    Number closest = INT64_MAX;
    for (int attempt = 0; attempt < 5; attempt++) {
        Number before = ticks();
        Number nanoseconds = read_clock(CLOCK_MONOTONIC);
        Number gap = ticks() - before;
        if (gap < closest) {
            closest = gap;
            best = (Reading){before + gap / 2, nanoseconds};
        }
    }
    return best;
}

void start_clock(void) {
    before_init = read_clocks();
}

static int span_count;
static int capacity;
/* Calls within this much time share a span. */
static Number grain;
static Number last_end;

/* MPI_Init takes long enough to measure a tick by. */
void set_clock(void) {
    begin_starvation();
    origin = read_clocks();
    tick_length = (double)(origin.nanoseconds - before_init.nanoseconds) /
                  (origin.ticks - before_init.ticks + 1);
    record->header.origin = origin.nanoseconds;
    capacity = JOB_SPANS / world_size;
    if (capacity > MAX_SPANS) {
        capacity = MAX_SPANS;
    } else if (capacity < MIN_SPANS) {
        capacity = MIN_SPANS;
    }
}

Number now(void) {
    return (ticks() - origin.ticks) * tick_length;
}

/* Returns false, and changes nothing, if the two spans together would last a grain or more. */
static inline bool merge(Span *into, const Span *next) {
    if (next->end - into->start >= grain) {
        return false;
    }
    into->end = next->end;
    into->in_mpi += next->in_mpi;
    into->calls += next->calls;
    if (next->longest > into->longest) {
        into->longest = next->longest;
        into->site = next->site;
    }
    return true;
}

/* Two neighbours now last a grain or more together, so about half of the room is free afterwards.
 */
static COLD void coarsen(void) {
    grain = 4 * (last_end / capacity + 1);
    int kept = 1;
    for (int i = 1; i < span_count; i++) {
        if (!merge(&record->spans[kept - 1], &record->spans[i])) {
            record->spans[kept++] = record->spans[i];
        }
    }
    span_count = kept < capacity ? kept : capacity - 1;
}

void add_time(const CallSite *site, Number start, Number end) {
    /* Threads' calls overlap, and an estimate for polls may reach back too far. */
    if (start < last_end) {
        start = last_end;
    }
    if (end < start) {
        end = start;
    }
    site->published->time_before += start - last_end;
    last_end = end;
    if (end > next_starvation_reading) {
        measure_starvation(end);
    }

    Span span = {
        .start = start,
        .end = end,
        .in_mpi = end - start,
        .calls = 1,
        .site = site->index,
        .longest = end - start,
    };
    site->published->time += span.in_mpi;
    record->header.in_mpi += span.in_mpi;
    if (span_count && merge(&record->spans[span_count - 1], &span)) {
        return;
    }
    if (span_count == capacity) {
        coarsen();
    }
    record->spans[span_count++] = span;
    record->header.spans = span_count;
}
