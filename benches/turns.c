/* Runs two copies of hpcc on the same two cores by turns, and prints the seconds that each got.
 *
 *     turns watched|bare watched|bare
 *
 * A virtual machine's speed drifts by more than the watch adds. So one copy is stopped while the
 * other runs, and they swap many times a second. Both then meet the same drift. */
#define _GNU_SOURCE
#include <assert.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* A turn is long enough that refilling the caches is a small part of it. */
enum { RANKS = 2, TURN_MS = 40 };

struct copy {
    FILE *launcher;
    pid_t ranks[RANKS];
    /* Each of these can be read once its rank has ended. */
    struct pollfd ends[RANKS];
    int ranks_left;
    double seconds;
};

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

/* Each rank says who it is, and waits for its first turn. A bare one then runs with no probe. */
static int become_rank(const char *mode) {
    sigset_t resumed;
    sigemptyset(&resumed);
    sigaddset(&resumed, SIGCONT);
    sigprocmask(SIG_BLOCK, &resumed, NULL);
    printf("%d\n", getpid());
    fflush(stdout);
    sigwaitinfo(&resumed, NULL);
    sigprocmask(SIG_UNBLOCK, &resumed, NULL);

    if (strcmp(mode, "bare") == 0)
        unsetenv("LD_PRELOAD");
    execlp("hpcc", "hpcc", NULL);
    return 1;
}

static struct copy launch(const char *folder, const char *mode) {
    char command[200];
    snprintf(command, sizeof command,
             "mkdir %s && cd %s && cp ../hpccinf.txt . && mpirun -n %d ../turns %s", folder, folder,
             RANKS, mode);
    struct copy copy = {.launcher = popen(command, "r"), .ranks_left = RANKS};
    for (int i = 0; i < RANKS; i++) {
        int fields = fscanf(copy.launcher, "%d", &copy.ranks[i]);
        assert(fields == 1);
        copy.ends[i] = (struct pollfd){syscall(SYS_pidfd_open, copy.ranks[i], 0), POLLIN, 0};
        assert(copy.ends[i].fd >= 0);
    }
    return copy;
}

static void signal_ranks(const struct copy *copy, int signal_number) {
    for (int i = 0; i < RANKS; i++) {
        if (copy->ends[i].fd >= 0)
            kill(copy->ranks[i], signal_number);
    }
}

static void give_turn(struct copy *copy) {
    if (copy->ranks_left == 0)
        return;
    double start = now();
    signal_ranks(copy, SIGCONT);
    poll(copy->ends, RANKS, TURN_MS);
    signal_ranks(copy, SIGSTOP);
    copy->seconds += now() - start;

    for (int i = 0; i < RANKS; i++) {
        if (copy->ends[i].revents) {
            copy->ends[i].fd = -1;
            copy->ranks_left--;
        }
    }
}

int main(int argc, char **argv) {
    if (argc == 2)
        return become_rank(argv[1]);

    assert(argc == 3);
    struct copy first = launch("first", argv[1]);
    struct copy second = launch("second", argv[2]);
    while (first.ranks_left > 0 || second.ranks_left > 0) {
        give_turn(&first);
        give_turn(&second);
    }
    printf("seconds %f %f\n", first.seconds, second.seconds);
    return pclose(first.launcher) != 0 || pclose(second.launcher) != 0;
}
