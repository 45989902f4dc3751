/* BROKEN ON PURPOSE. Rank 0 is to broadcast a table of squares, and the other ranks crash.
 * Run it and read what Skep says. Then fix it: MPI fills a buffer, but never allocates one. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 100 };

int main(int argc, char **argv) {
    int rank, *squares = NULL;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) {
        squares = malloc(COUNT * sizeof *squares);
        for (int at = 0; at < COUNT; at++)
            squares[at] = at * at;
    }

    MPI_Bcast(squares, COUNT, MPI_INT, 0, MPI_COMM_WORLD);

    int is_wrong = squares[9] != 81;
    printf("Rank %d has 9 x 9 = %d: %s\n", rank, squares[9], is_wrong ? "WRONG" : "correct");
    free(squares);
    MPI_Finalize();
    return is_wrong;
}
