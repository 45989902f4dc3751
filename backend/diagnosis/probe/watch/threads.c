/* Counts the threads that will never call MPI for the program. Any other might, and end what looks like a deadlock. */
#include "watch.h"
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static atomic_int helpers;

void publish_helpers(void) {
    if (record)
        record->header.helper_threads = helpers;
}

static bool is_helper(const void *routine) {
    static const char *const LIBRARIES[] = {"/libmpi.", "/libmpich.", "/libopen-", "/libpmix.", "/mca_",       "/libucs.",
                                            "/libfabric.", "/libpsm",  "/libevent", "/libopenblas", "/libscipy_openblas"};
    const char *path = module_of(routine).path;
    for (size_t at = 0; at < sizeof LIBRARIES / sizeof *LIBRARIES; at++)
        if (strstr(path, LIBRARIES[at]))
            return true;
    return false;
}

typedef struct {
    void *(*routine)(void *);
    void *argument;
} Start;

static void on_helper_end(void *start) {
    free(start);
    helpers--;
    publish_helpers();
}

static void *run_helper(void *start) {
    void *result;
    helpers++;
    publish_helpers();
    pthread_cleanup_push(on_helper_end, start);
    result = ((Start *)start)->routine(((Start *)start)->argument);
    pthread_cleanup_pop(true);
    return result;
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*routine)(void *), void *argument) {
    __typeof__(pthread_create) *real = dlsym(RTLD_NEXT, "pthread_create");
    Start *start = is_helper(routine) ? malloc(sizeof *start) : NULL;
    if (!start) {
        has_threads = true;
        return real(thread, attributes, routine, argument);
    }
    *start = (Start){routine, argument};
    int error = real(thread, attributes, run_helper, start);
    if (error)
        free(start);
    return error;
}
