/* Works out pi as the area under 4 / (1 + x^2). Rank 0 broadcasts the number of strips, and collects their sum. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    int rank, size, is_wrong = 0;
    long strips = 0;
    double own = 0, pi = 0;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    /* Every rank calls a collective: the root to give the value, and the others to get it. */
    if (rank == 0)
        strips = argc > 1 ? atol(argv[1]) : 200000000;
    MPI_Bcast(&strips, 1, MPI_LONG, 0, MPI_COMM_WORLD);

    /* The strips are dealt out like cards. */
    for (long strip = rank; strip < strips; strip += size) {
        double x = (strip + 0.5) / strips;
        own += 4 / (1 + x * x);
    }
    own /= strips;
    MPI_Reduce(&own, &pi, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);

    /* Only the root has the result. */
    if (rank == 0) {
        is_wrong = !(fabs(pi - acos(-1)) < 1e-9 + 1.0 / strips / strips);
        printf("With %ld strips pi is %.12f: %s\n", strips, pi, is_wrong ? "WRONG" : "correct");
    }

    MPI_Finalize();
    return is_wrong;
}
