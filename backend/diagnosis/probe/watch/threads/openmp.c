/* Follows the OpenMP constructs that may give their work to any thread of a team.
 *
 * A program that calls MPI in one of them works for as long as the main thread happens to get it.
 * The watch can tell when a thread is in a section. But GCC does not mark the end of a "single", so
 * there, and after a task has been made, the main thread once lets the others go first. */
#include "threads.h"
#include <dlfcn.h>
#include <stdlib.h>

typedef void StartTask(void *, void *, void *, long, long, bool, unsigned, void *, int, void *);

static struct {
    int (*omp_in_parallel)(void);
    int (*omp_get_num_threads)(void);
    bool (*GOMP_single_start)(void);
    void *(*GOMP_single_copy_start)(void);
    unsigned (*GOMP_sections_start)(unsigned);
    unsigned (*GOMP_sections_next)(void);
    StartTask *GOMP_task;
} openmp;

/* The calling thread is inside a section of a team with several threads. */
static THREAD_LOCAL bool is_in_section;

bool is_in_parallel_region(void) {
    return openmp.omp_in_parallel && openmp.omp_in_parallel();
}

bool is_in_shared_section(void) {
    return is_in_section;
}

static void give_way_once(const void *construct) {
    enum { MAX_CONSTRUCTS = 8 };

    /* Only the main thread uses these. */
    static const void *known[MAX_CONSTRUCTS];
    static int count;
    if (!is_main_thread || count == MAX_CONSTRUCTS) {
        return;
    }
    for (int i = 0; i < count; i++) {
        if (known[i] == construct) {
            return;
        }
    }
    if (openmp.omp_get_num_threads() > 1) {
        known[count++] = construct;
        let_others_run();
    }
}

static bool start_single(void) {
    give_way_once(__builtin_return_address(0));
    return openmp.GOMP_single_start();
}

static void *start_copying_single(void) {
    give_way_once(__builtin_return_address(0));
    return openmp.GOMP_single_copy_start();
}

/* A thread asks for sections until it gets 0. */
static unsigned note_section(unsigned section) {
    is_in_section = section && openmp.omp_get_num_threads() > 1;
    return section;
}

static unsigned start_sections(unsigned count) {
    return note_section(openmp.GOMP_sections_start(count));
}

static unsigned next_section(void) {
    return note_section(openmp.GOMP_sections_next());
}

static void start_task(void *body, void *data, void *copy, long size, long alignment,
                       bool may_defer, unsigned flags, void *dependences, int priority,
                       void *event) {
    openmp.GOMP_task(body, data, copy, size, alignment, may_defer, flags, dependences, priority,
                     event);
    give_way_once(__builtin_return_address(0));
}

void follow_openmp(void) {
#define FIND(name) (openmp.name = dlsym(RTLD_DEFAULT, #name))
    bool has_runtime = FIND(omp_in_parallel) && FIND(omp_get_num_threads) &&
                       FIND(GOMP_single_start) && FIND(GOMP_single_copy_start) &&
                       FIND(GOMP_sections_start) && FIND(GOMP_sections_next) && FIND(GOMP_task);
    if (!has_runtime) {
        return;
    }

    redirect_import("GOMP_single_start", start_single);
    redirect_import("GOMP_single_copy_start", start_copying_single);
    redirect_import("GOMP_task", start_task);
    /* A thread that cancels its sections leaves them without asking for another. */
    if (!getenv("OMP_CANCELLATION") && redirect_import("GOMP_sections_next", next_section)) {
        redirect_import("GOMP_sections_start", start_sections);
    }
}
