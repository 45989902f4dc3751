/* Measures for how long a rank was ready to run, but had no processor. The times of such a rank say
 * more about the machine than about the program. */
#include "starvation.h"
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { FIRST_READING_NS = 1000000000, MAX_THREADS_READ = 512 };

Number next_starvation_reading = FIRST_READING_NS;

static long first_thread;
static Number waited_before_init;

/* Returns 0 if the kernel does not say. */
static Number time_on_run_queue(long thread) {
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%ld/schedstat", thread);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        return 0;
    }
    char text[96] = "";
    ssize_t length = read(file, text, sizeof text - 1);
    close(file);

    long long waited;
    return length > 0 && sscanf(text, "%*s %lld", &waited) == 1 ? waited : 0;
}

void begin_starvation(void) {
    int saved_errno = errno;
    first_thread = syscall(SYS_gettid);
    waited_before_init = time_on_run_queue(first_thread);
    errno = saved_errno;
}

static Number longest_wait(DIR *threads) {
    Number longest = 0;
    const struct dirent *entry;
    for (int i = 0; i < MAX_THREADS_READ && (entry = readdir(threads)); i++) {
        long thread = atol(entry->d_name);
        Number waited = thread ? time_on_run_queue(thread) : 0;
        if (thread == first_thread) {
            waited -= waited_before_init;
        }
        if (waited > longest) {
            longest = waited;
        }
    }
    return longest;
}

COLD void measure_starvation(Number time) {
    /* Each reading covers at least half of the run, and a long run has only a few. */
    next_starvation_reading = 2 * time;

    int saved_errno = errno;
    DIR *threads = opendir("/proc/self/task");
    if (threads) {
        record->header.starved = longest_wait(threads);
        record->header.starved_until = time;
        closedir(threads);
    }
    errno = saved_errno;
}
