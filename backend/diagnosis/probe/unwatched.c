/* This stands in for the watch in the probe of a job that has turned it off. */
#include "probe.h"

void watch_before_init(void) {}

void watch_after_init(const void *caller, int asked_level, int status) {
    (void)caller;
    (void)asked_level;
    (void)status;
}

int watch_finalize(int (*real)(void), const void *caller) {
    (void)caller;
    return real();
}

void before_handler_change(int signal_number) {
    (void)signal_number;
}

int is_sampling_handler(const void *handler) {
    (void)handler;
    return 0;
}

int64_t begin_file_call(void) {
    return 0;
}

void end_file_call(int64_t began, int file) {
    (void)began;
    (void)file;
}

void watch_on_fault(void) {}

void watch_on_bad_access(void) {}

int watch_failure(const void *context) {
    (void)context;
    return 0;
}
