/* Prints the one-way latency of 8 bytes in nanoseconds: first past the probe, and then through it.
 * With an argument, it also runs where there is no probe.
 *
 * Latency drifts by more than the probe adds, so short blocks of the two take turns. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { BLOCKS = 401, ROUND_TRIPS = 2000 };

/* One way of calling MPI, and the latency that each block had with it. */
struct route {
    __typeof__(MPI_Send) *send;
    __typeof__(MPI_Recv) *receive;
    double latencies_ns[BLOCKS];
};

/* Returns the library that implements MPI, whose own functions bypass the probe. */
static void *open_mpi_library(void) {
    Dl_info symbol;
    dladdr(dlsym(RTLD_DEFAULT, "PMPI_Get_library_version"), &symbol);
    return dlopen(symbol.dli_fname, RTLD_LAZY);
}

/* Returns the mean one-way latency of one block. Rank 0 sends first. */
static double time_block(const struct route *route, int rank) {
    int peer = 1 - rank;
    double value = 0;

    double start = MPI_Wtime();
    for (int step = rank; step < 2 * ROUND_TRIPS + rank; step++) {
        if (step % 2 == 0)
            route->send(&value, 1, MPI_DOUBLE, peer, 0, MPI_COMM_WORLD);
        else
            route->receive(&value, 1, MPI_DOUBLE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    return (MPI_Wtime() - start) / (2 * ROUND_TRIPS) * 1e9;
}

static int compare_doubles(const void *first, const void *second) {
    double left = *(const double *)first;
    double right = *(const double *)second;
    return (left > right) - (left < right);
}

static void print_median(struct route *route) {
    qsort(route->latencies_ns, BLOCKS, sizeof(double), compare_doubles);
    printf("%.1f\n", route->latencies_ns[BLOCKS / 2]);
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    void *library = open_mpi_library();
    struct route bare = {
        .send = dlsym(library, "PMPI_Send"),
        .receive = dlsym(library, "PMPI_Recv"),
    };
    struct route probed = {.send = MPI_Send, .receive = MPI_Recv};
    int needs_probe = argc == 1;
    if (needs_probe && bare.send == probed.send)
        MPI_Abort(MPI_COMM_WORLD, 1);

    for (int block = 0; block < BLOCKS; block++) {
        bare.latencies_ns[block] = time_block(&bare, rank);
        probed.latencies_ns[block] = time_block(&probed, rank);
    }

    if (rank == 0) {
        print_median(&bare);
        print_median(&probed);
    }
    MPI_Finalize();
    return 0;
}
