/* Prints the one-way latency of 8 bytes in nanoseconds: past the probe, and then through it.
 * With an argument there need be no probe.
 *
 * Latency drifts by more than the probe adds, so short blocks of the two take turns. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { BLOCKS = 401, TRIPS = 2000 };

static int rising(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

int main(int argc, char **argv) {
    static double times[2][BLOCKS];
    int rank;
    double value = 0;
    Dl_info mpi;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    dladdr(dlsym(RTLD_DEFAULT, "PMPI_Comm_rank"), &mpi);
    void *library = dlopen(mpi.dli_fname, RTLD_LAZY);
    __typeof__(MPI_Send) *sends[] = {dlsym(library, "PMPI_Send"), MPI_Send};
    __typeof__(MPI_Recv) *receives[] = {dlsym(library, "PMPI_Recv"), MPI_Recv};
    if (argc == 1 && sends[0] == sends[1])
        MPI_Abort(MPI_COMM_WORLD, 1);
    for (int block = 0; block < 2 * BLOCKS; block++) {
        int way = block % 2;
        double start = MPI_Wtime();
        for (int step = rank; step < 2 * TRIPS + rank; step++)
            if (step % 2)
                receives[way](&value, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            else
                sends[way](&value, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD);
        times[way][block / 2] = (MPI_Wtime() - start) / (2 * TRIPS) * 1e9;
    }
    for (int way = 0; rank == 0 && way < 2; way++) {
        qsort(times[way], BLOCKS, sizeof(double), rising);
        printf("%.1f\n", times[way][BLOCKS / 2]);
    }
    MPI_Finalize();
    return 0;
}
