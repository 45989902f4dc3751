/* Begins and ends the sampling, and notes how long the rank took to get to it. */
#include "sampler.h"
#include <stdio.h>
#include <sys/utsname.h>

static Number loaded_at, init_called_at;

__attribute__((constructor)) static void note_load(void) {
    loaded_at = read_clock(CLOCK_MONOTONIC);
}

void note_init_call(void) {
    init_called_at = read_clock(CLOCK_MONOTONIC);
}

/* A newer kernel sends a processor timer's signal only on the way back to the program. An older one
 * may send it inside a system call, which would then fail with EINTR. */
static bool are_timers_harmless(void) {
#if defined(__x86_64__)
    const int first_version = 510;
#elif defined(__aarch64__)
    const int first_version = 516;
#else
    const int first_version = INT32_MAX;
#endif
    struct utsname system;
    int major, minor;
    return uname(&system) == 0 && sscanf(system.release, "%d.%d", &major, &minor) == 2 &&
           100 * major + minor >= first_version;
}

/* A child shares the record, but its time is not the rank's. */
static void stop_in_child(void) {
    is_sampling = false;
    is_timing_files = false;
}

void begin_sampling(void) {
    if (init_called_at) {
        /* A library's constructor may begin MPI before the probe's own has run. */
        record->sampling.before_init = loaded_at ? init_called_at - loaded_at : 0;
        record->sampling.in_init = read_clock(CLOCK_MONOTONIC) - init_called_at;
    }
    pthread_atfork(NULL, NULL, stop_in_child);
    is_timing_files = true;

    if (are_timers_harmless() && prepare_unwinding() && claim_sample_signal()) {
        prepare_attribution();
        start_timers();
    }
}

void end_sampling(void) {
    is_timing_files = false;
    stop_timers();
    count_unsampled_time();
    name_callees();
}
