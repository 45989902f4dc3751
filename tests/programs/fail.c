/* The last rank fails in the way that the argument names, while the others wait for it. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int recurse(volatile char *above) {
    volatile char frame[4096] = {*above};
    return recurse(frame) + frame[1];
}

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Barrier(MPI_COMM_WORLD);
    const char *how = rank == size - 1 ? argv[1] : "";
    if (*how)
        printf("about to fail\n");
    if (!strcmp(how, "segv"))
        *(volatile int *)0 = 1;
    if (!strcmp(how, "recurse"))
        recurse("");
    if (!strcmp(how, "abort"))
        MPI_Abort(MPI_COMM_WORLD, atoi(argv[2]));
    if (!strcmp(how, "misuse"))
        MPI_Send(&rank, 1, MPI_INT, size, 0, MPI_COMM_WORLD);
    if (!strcmp(how, "exit"))
        exit(atoi(argv[2]));
    /* 256 MiB at most, so that a limit that fails does no harm. */
    for (int block = 0; !strcmp(how, "memory") && block < 65536; block++)
        *(volatile char *)malloc(4096) = 1;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
