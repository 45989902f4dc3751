/* Follows the OpenMP constructs that may give their work to any thread of a team.
 *
 * A program that calls MPI in one of them works for as long as the main thread happens to get it.
 * The watch can tell when a thread is in a section. But GCC does not mark the end of a "single", so
 * there, and after a task has been made, the main thread once lets the others go first. At the
 * start of a region it is the other way round, so that a "master" does not find the others' work
 * done. */
#include "threads.h"
#include <dlfcn.h>
#include <stdlib.h>

enum { MAX_CONSTRUCTS = 8 };

typedef void StartTask(void *, void *, void *, long, long, bool, unsigned, void *, int, void *);

static struct {
    int (*omp_in_parallel)(void);
    int (*omp_get_num_threads)(void);
    bool (*GOMP_single_start)(void);
    void *(*GOMP_single_copy_start)(void);
    unsigned (*GOMP_sections_start)(unsigned);
    unsigned (*GOMP_sections_next)(void);
    void (*GOMP_parallel)(void (*)(void *), void *, unsigned, unsigned);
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

/* The constructs of one kind that the main thread has met. Only the first few are of interest. */
typedef struct {
    const void *known[MAX_CONSTRUCTS];
    int count;
} Constructs;

static bool is_new(Constructs *constructs, const void *construct) {
    if (constructs->count == MAX_CONSTRUCTS) {
        return false;
    }
    for (int i = 0; i < constructs->count; i++) {
        if (constructs->known[i] == construct) {
            return false;
        }
    }
    constructs->known[constructs->count++] = construct;
    return true;
}

static void give_way_once(const void *construct) {
    static Constructs constructs;
    if (is_main_thread && openmp.omp_get_num_threads() > 1 && is_new(&constructs, construct)) {
        give_way();
    }
}

typedef struct {
    void (*body)(void *);
    void *data;
} ParallelRegion;

static void run_with_head_start(void *argument) {
    const ParallelRegion *region = argument;
    if (!is_main_thread) {
        wait_for_head_start();
    }
    region->body(region->data);
    if (is_main_thread) {
        has_head_start = false;
    }
}

static void start_region(void (*body)(void *), void *data, unsigned threads, unsigned flags) {
    static Constructs regions;
    if (is_main_thread && is_new(&regions, body)) {
        has_head_start = true;
        openmp.GOMP_parallel(run_with_head_start, &(ParallelRegion){body, data}, threads, flags);
    } else {
        openmp.GOMP_parallel(body, data, threads, flags);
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
                       FIND(GOMP_sections_start) && FIND(GOMP_sections_next) && FIND(GOMP_task) &&
                       FIND(GOMP_parallel);
    if (!has_runtime) {
        return;
    }

    redirect_import("GOMP_parallel", start_region);
    redirect_import("GOMP_single_start", start_single);
    redirect_import("GOMP_single_copy_start", start_copying_single);
    redirect_import("GOMP_task", start_task);
    /* A thread that cancels its sections leaves them without asking for another. */
    if (!getenv("OMP_CANCELLATION") && redirect_import("GOMP_sections_next", next_section)) {
        redirect_import("GOMP_sections_start", start_sections);
    }
}
