/* Programs that receive from MPI_ANY_SOURCE, which strict mode runs again in other orders. */
#include "suite.h"
#include <stdio.h>

static MPI_Status status;

static void send_rank_to_first(void) {
    if (rank > 0)
        MPI_Send(&rank, 1, MPI_INT, 0, 0, WORLD);
}

PROGRAM(strict_digits_in_order_of_arrival, 3, "message_race", "rank 0 prints ") {
    send_rank_to_first();
    int digits = 0;
    for (int i = 1; rank == 0 && i < size; i++) {
        MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, IGNORE); /* here */
        digits = 10 * digits + got;
    }
    if (rank == 0)
        printf("Rank 0: result %d after %f seconds\n", digits, MPI_Wtime());
}

PROGRAM(strict_file_in_order_of_arrival, 3, "message_race", "out.txt has ") {
    send_rank_to_first();
    if (rank > 0)
        return;
    for (int i = 0; i < 2; i++)
        MPI_Irecv(in + i, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, requests + i); /* here */
    MPI_Waitall(2, requests, statuses);
    FILE *file = fopen("out.txt", "w");
    fprintf(file, "%d %d\n", in[0], in[1]);
    fclose(file);
}

PROGRAM(sum_with_a_running_total, 3) {
    send_rank_to_first();
    double total = 0;
    for (int i = 1; rank == 0 && i < size; i++) {
        MPI_Probe(MPI_ANY_SOURCE, 0, WORLD, &status);
        MPI_Recv(&got, 1, MPI_INT, status.MPI_SOURCE, 0, WORLD, IGNORE);
        total += 0.1 * got;
        printf("so far %g\n", total);
    }
    if (rank == 0)
        printf("total %.17g, and the last came from rank %d\n", total, got);
}

PROGRAM(tasks_for_whoever_asks, 3) {
    int done = 0, task = 0;
    for (int next_task = 9; rank == 0 && next_task > -2; next_task--) {
        MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, &status);
        MPI_Send(&next_task, 1, MPI_INT, status.MPI_SOURCE, 1, WORLD);
        done += got;
    }
    while (rank > 0) {
        MPI_Send(&task, 1, MPI_INT, 0, 1, WORLD);
        MPI_Recv(&task, 1, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, IGNORE);
        if (task <= 0)
            break;
        done++;
    }
    printf("%d\n", done);
}
