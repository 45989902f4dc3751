/* Runs until it is stopped, for at most two minutes. With "stubborn" it ignores SIGTERM and leaves a
 * daemon behind. Otherwise it saves its work on SIGTERM, which takes the last rank longest. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static volatile sig_atomic_t stopped;
static void on_term(int signal) { stopped = signal; }

int main(int argc, char **argv) {
    int rank, size, stubborn = !strcmp(argv[1], "stubborn");
    signal(SIGTERM, stubborn ? SIG_IGN : on_term);
    if (stubborn && fork() == 0) {
        setsid();
        sleep(120);
        return 0;
    }
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    printf("rank %d is ready\n", rank);
    for (int tick = 0; tick < 12000 && !stopped; tick++)
        usleep(10000);
    if (rank == size - 1)
        usleep(500000);
    printf("rank %d has saved its work\n", rank);
    return 1;
}
