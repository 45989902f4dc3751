/* Stands in for the watch in the probe of a job that has turned it off. */
#include "probe.h"

void watch_before_init(void) {}
void watch_after_init(const void *caller, int status) { (void)caller, (void)status; }

int watch_finalize(int (*real)(void), const void *caller) {
    (void)caller;
    return real();
}

int watch_file_open(void *real, const void *caller, const uintptr_t args[5]) {
    (void)caller;
    int (*open_file)(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t) = real;
    return open_file(args[0], args[1], args[2], args[3], args[4]);
}
