/* Makes a thread wait briefly for the others, so that a mistake does not depend on their timing.
 * The pauses are few and short, since they add to the times that a program measures. */
#include "threads.h"
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define MILLISECOND INT64_C(1000000)

typedef struct {
    /* A rank makes no more pauses than this, and they last no longer than `total` together. */
    int count;
    Number total;
    /* A pause ends once the other threads have used this much processor time. */
    Number others_time;
    Number head_start;
    /* A pause also waits for threads that sleep for a fixed time. */
    bool waits_for_sleepers;
} Limits;

static const Limits DEFAULT_LIMITS = {16, 1000 * MILLISECOND, 5 * MILLISECOND, 2 * MILLISECOND,
                                      false};
static const Limits STRICT_LIMITS = {64, 3000 * MILLISECOND, 50 * MILLISECOND, 20 * MILLISECOND,
                                     true};

atomic_bool has_head_start;
/* The main thread waits for the others to take some work. It goes on once one of them pauses. */
static atomic_bool is_giving_way;
static atomic_int pause_count;

bool takes_pause(const CallSite *site) {
    static bool has_paused[MAX_SITES];
    if (has_paused[site->index] || !(has_plain_threads || is_in_parallel_region())) {
        return false;
    }
    has_paused[site->index] = true;
    return true;
}

static Number others_time(void) {
    return read_clock(CLOCK_PROCESS_CPUTIME_ID) - read_clock(CLOCK_THREAD_CPUTIME_ID);
}

/* The kernel says "running" of a thread that could run, and otherwise gives its system call. */
static bool is_moving(int thread_id, const Limits *limits) {
    char path[64], text[16] = "";
    snprintf(path, sizeof path, "/proc/self/task/%d/syscall", thread_id);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        return false;
    }
    ssize_t length = read(file, text, sizeof text - 1);
    close(file);
    if (length <= 0) {
        return false;
    }

    bool is_in_page_fault = text[0] == '-';
    bool is_sleeping = atoi(text) == SYS_clock_nanosleep;
    return strncmp(text, "running", strlen("running")) == 0 || is_in_page_fault ||
           (is_sleeping && limits->waits_for_sleepers);
}

static bool is_any_other_moving(const Limits *limits) {
    DIR *threads = opendir("/proc/self/task");
    if (!threads) {
        return false;
    }
    int own_id = gettid();
    bool is_any_moving = false;
    for (const struct dirent *entry; !is_any_moving && (entry = readdir(threads));) {
        int id = atoi(entry->d_name);
        is_any_moving = id > 0 && id != own_id && is_moving(id, limits);
    }
    closedir(threads);
    return is_any_moving;
}

/* The thread does not sleep here, since the pause that ends its wait would take it to be at rest.
 */
void wait_for_head_start(void) {
    const Limits *limits = is_strict ? &STRICT_LIMITS : &DEFAULT_LIMITS;
    Number deadline = read_clock(CLOCK_MONOTONIC) + limits->head_start;
    while (has_head_start && read_clock(CLOCK_MONOTONIC) < deadline) {
        sched_yield();
    }
}

static void pause_thread(bool gives_way) {
    /* One look could miss a thread that has just been woken by another. */
    enum { QUIET_LOOKS = 2 };

    static _Atomic Number spent;
    const Limits *limits = is_strict ? &STRICT_LIMITS : &DEFAULT_LIMITS;
    has_head_start = false;
    if (pause_count >= limits->count) {
        return;
    }
    int own_number = ++pause_count;

    int saved_errno = errno;
    Number began = read_clock(CLOCK_MONOTONIC);
    Number deadline = began + limits->total - spent;
    Number enough = others_time() + limits->others_time;
    int quiet_looks = 0;
    while (quiet_looks < QUIET_LOOKS && others_time() < enough &&
           read_clock(CLOCK_MONOTONIC) < deadline) {
        /* Two threads that pause must not take each other for sleepers, so this is no nanosleep. */
        pselect(0, NULL, NULL, NULL, &(struct timespec){.tv_nsec = MILLISECOND / 4}, NULL);
        if (gives_way && pause_count != own_number) {
            break;
        }
        bool is_main_about_to_move = is_giving_way && !gives_way;
        quiet_looks = is_main_about_to_move || is_any_other_moving(limits) ? 0 : quiet_looks + 1;
    }
    spent += read_clock(CLOCK_MONOTONIC) - began;
    errno = saved_errno;
}

COLD void let_others_run(void) {
    pause_thread(false);
}

COLD void give_way(void) {
    is_giving_way = true;
    pause_thread(true);
    is_giving_way = false;
}
