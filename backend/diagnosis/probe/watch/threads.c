/* Counts the threads that will never call MPI for the program. Any other might, and end what looks
 * like a deadlock. */
#include "watch.h"
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static atomic_int helpers;

void publish_helpers(void) {
    if (record) {
        record->header.helper_threads = helpers;
    }
}

/* Returns whether a thread that starts at `routine` belongs to MPI or to a numerical library. */
static bool is_helper(const void *routine) {
    static const char *const LIBRARIES[] = {
        "/libmpi.",  "/libmpich.",   "/libopen-",         "/libpmix.",
        "/mca_",     "/libucs.",     "/libfabric.",       "/libpsm",
        "/libevent", "/libopenblas", "/libscipy_openblas"};
    const char *path = module_of(routine).path;
    for (size_t i = 0; i < sizeof LIBRARIES / sizeof *LIBRARIES; i++) {
        if (strstr(path, LIBRARIES[i])) {
            return true;
        }
    }
    return false;
}

typedef struct {
    void *(*routine)(void *);
    void *argument;
} ThreadStart;

static void on_helper_end(void *start) {
    free(start);
    helpers--;
    publish_helpers();
}

static void *run_helper(void *argument) {
    ThreadStart *start = argument;
    void *result;
    helpers++;
    publish_helpers();
    pthread_cleanup_push(on_helper_end, start);
    result = start->routine(start->argument);
    pthread_cleanup_pop(true);
    return result;
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*routine)(void *),
                   void *argument) {
    __typeof__(pthread_create) *real = dlsym(RTLD_NEXT, "pthread_create");
    ThreadStart *start = is_helper(routine) ? malloc(sizeof *start) : NULL;
    if (!start) {
        has_threads = true;
        return real(thread, attributes, routine, argument);
    }
    *start = (ThreadStart){routine, argument};
    int error = real(thread, attributes, run_helper, start);
    if (error) {
        free(start);
    }
    return error;
}
