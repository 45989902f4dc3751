/* Tells the program's threads from those that will never call MPI for it. Any of the former might,
 * and end what looks like a deadlock. */
#include "threads/threads.h"
#include "sampling/sampling.h"
#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

atomic_bool has_plain_threads, has_started_threads;

static atomic_int helpers;
static atomic_int mpi_threads[MAX_MPI_THREADS];

void publish_helpers(void) {
    /* A child of the rank shares its record, but not its threads. */
    if (!record || record->header.pid != getpid()) {
        return;
    }
    record->header.helper_threads = helpers;
    for (int i = 0; i < MAX_MPI_THREADS; i++) {
        record->mpi_threads[i] = mpi_threads[i];
    }
}

enum Owner { OF_PROGRAM, OF_OPENMP, OF_MPI, OF_NUMERICAL_LIBRARY };

/* Returns whose thread it is that starts at `routine`. */
static enum Owner owner_of(const void *routine) {
    static const struct {
        const char *path;
        enum Owner owner;
    } LIBRARIES[] = {
        {"/libmpi.", OF_MPI},
        {"/libmpich.", OF_MPI},
        {"/libopen-", OF_MPI},
        {"/libpmix.", OF_MPI},
        {"/mca_", OF_MPI},
        {"/libucs.", OF_MPI},
        {"/libfabric.", OF_MPI},
        {"/libpsm", OF_MPI},
        {"/libevent", OF_MPI},
        {"/libopenblas", OF_NUMERICAL_LIBRARY},
        {"/libscipy_openblas", OF_NUMERICAL_LIBRARY},
        {"/libgomp.", OF_OPENMP},
    };

    const char *path = module_of(routine).path;
    for (size_t i = 0; i < sizeof LIBRARIES / sizeof *LIBRARIES; i++) {
        if (strstr(path, LIBRARIES[i].path)) {
            return LIBRARIES[i].owner;
        }
    }
    return OF_PROGRAM;
}

/* Finds the parallel region for which OpenMP is starting a thread. A region in a library is left
 * out, since the program's author may not know of it. */
static void find_parallel_region(void) {
    enum { MAX_FRAMES = 8 };

    void *frames[MAX_FRAMES];
    int count = backtrace(frames, MAX_FRAMES);
    uintptr_t probe = module_of(&helpers).base;
    bool is_past_openmp = false;
    for (int i = 0; i < count; i++) {
        Module module = module_of(frames[i]);
        if (owner_of(frames[i]) == OF_OPENMP) {
            is_past_openmp = true;
        } else if (is_past_openmp && module.base != probe) {
            if (module.end && !*module.path) {
                note_parallel_region(frames[i]);
            }
            return;
        }
    }
}

static void note_programs_thread(enum Owner owner) {
    has_threads = true;
    has_started_threads = true;
    if (owner != OF_OPENMP) {
        has_plain_threads = true;
    } else if (record && is_main_thread && !depth && thread_level == THREAD_SINGLE) {
        find_parallel_region();
    }
}

static void replace_mpi_thread(int old_id, int new_id) {
    for (int i = 0; i < MAX_MPI_THREADS; i++) {
        int expected = old_id;
        if (atomic_compare_exchange_strong(&mpi_threads[i], &expected, new_id)) {
            return;
        }
    }
}

typedef struct {
    void *(*routine)(void *);
    void *argument;
    enum Owner owner;
} ThreadStart;

static void on_helper_end(void *start) {
    free(start);
    replace_mpi_thread(gettid(), 0);
    helpers--;
    publish_helpers();
}

static void *run_helper(void *argument) {
    ThreadStart *start = argument;
    void *result;
    if (start->owner == OF_MPI) {
        replace_mpi_thread(0, gettid());
    }
    helpers++;
    publish_helpers();
    pthread_cleanup_push(on_helper_end, start);
    result = start->routine(start->argument);
    pthread_cleanup_pop(true);
    return result;
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*routine)(void *),
                   void *argument) {
    /* A lookup waits for the loader, which may be running a constructor that waits for us. */
    static ThreadCreator *real;
    if (!real) {
        real = dlsym(RTLD_NEXT, "pthread_create");
    }
    enum Owner owner = owner_of(routine);
    bool is_helper = owner == OF_MPI || owner == OF_NUMERICAL_LIBRARY;
    ThreadStart *start = is_helper ? malloc(sizeof *start) : NULL;
    if (!start) {
        note_programs_thread(owner);
        return create_sampled_thread(real, thread, attributes, routine, argument);
    }
    *start = (ThreadStart){routine, argument, owner};
    int error = create_sampled_thread(real, thread, attributes, run_helper, start);
    if (error) {
        free(start);
    }
    return error;
}
