/* This stands in for the watch in the probe of a job that has turned it off. */
#include "probe.h"

void watch_before_init(void) {}

void watch_after_init(const void *caller, int status) {
    (void)caller;
    (void)status;
}

int watch_finalize(int (*real)(void), const void *caller) {
    (void)caller;
    return real();
}
