/* The last rank fails as the argument says. Each line that is to be blamed ends in a comment with that word. */
#include <assert.h>
#include <mpi.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int *volatile nowhere;
static volatile int many = 200;
static sigjmp_buf back;

static void recover(int signal) { siglongjmp(back, signal); }
static void store(int value) { *nowhere = value; } /* segv */
__attribute__((noinline)) static int dive(volatile char *above) { volatile char here[999] = {*above}; return dive(here) + here[1]; } /* recursion */
__attribute__((noinline)) static void smash(void) { char small[8]; for (int at = 0; at < many; at++) ((volatile char *)small)[at] = 1; abort(); } /* smash */
static void *give_up(void *nothing) { MPI_Abort(MPI_COMM_WORLD, 2); return nothing; } /* threads */

int main(int argc, char **argv) {
    int rank, size;
    if (!strcmp(argv[1], "early"))
        MPI_Comm_rank(MPI_COMM_WORLD, &rank); /* early */
    if (!strcmp(argv[1], "recovers") && signal(SIGSEGV, recover) != SIG_DFL)
        return 9;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Barrier(MPI_COMM_WORLD);
    const char *how = rank == size - 1 ? argv[1] : "";
    if (!strcmp(how, "segv"))
        store(rank);
    if (!strcmp(how, "recursion"))
        dive("");
    if (!strcmp(how, "smash"))
        smash();
    assert(strcmp(how, "assert")); /* assert */
    if (!strcmp(how, "free")) {
        void *volatile twice = malloc(5000);
        free(twice);
        free(twice); /* free */
    }
    if (!strcmp(how, "buffer"))
        MPI_Sendrecv(&rank, 1, MPI_INT, rank, 0, (char *)nowhere + 8, 1, MPI_INT, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* buffer */
    if (!strcmp(how, "first"))
        MPI_Abort(MPI_COMM_WORLD, 2); /* first */
    if (!strcmp(how, "second"))
        MPI_Abort(MPI_COMM_WORLD, 2); /* second */
    for (int started = 0; !strcmp(how, "threads") && started < 4; started++)
        pthread_create(&(pthread_t){0}, NULL, give_up, NULL);
    if (!strcmp(how, "threads"))
        pause();
    if (!strcmp(how, "misuse"))
        MPI_Send(&rank, 1, MPI_INT, size, 0, MPI_COMM_WORLD); /* misuse */
    if (!strcmp(how, "exit"))
        exit(3); /* exit */
    if (!strcmp(how, "unfinalized"))
        exit(0); /* unfinalized */
    if (!strcmp(how, "recovers") && !sigsetjmp(back, 1))
        store(rank);
    if (!strcmp(how, "child")) {
        if (!fork())
            store(rank);
        wait(NULL);
        signal(SIGSEGV, SIG_DFL);
        raise(SIGSEGV);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    if (!strcmp(how, "late"))
        MPI_Barrier(MPI_COMM_WORLD); /* late */
    return 0;
}
