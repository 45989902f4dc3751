/* Parts of MPI that need more of its settings than messages do: a window under threads, and spawning. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int given, rank, value = 0, one = 1;
    MPI_Comm parent, children;
    MPI_Win window;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &given);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) {
        MPI_Send(&one, 1, MPI_INT, 0, 0, parent);
    } else if (argc > 1) {
        MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &children, MPI_ERRCODES_IGNORE);
        MPI_Recv(&value, 1, MPI_INT, 0, 0, children, MPI_STATUS_IGNORE);
    } else {
        MPI_Win_create(&value, sizeof value, sizeof value, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
        MPI_Win_fence(0, window);
        MPI_Accumulate(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, window);
        MPI_Win_fence(0, window);
        MPI_Win_free(&window);
    }
    if (rank == 0 && parent == MPI_COMM_NULL)
        printf("value %d\n", value);
    return MPI_Finalize();
}
