/* Sleeps for as long as a program with this many milliseconds of serial and of parallel work would compute. */
#include <mpi.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int size;
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc > 3 && size < atoi(argv[3]))
        MPI_Abort(MPI_COMM_WORLD, 3);
    usleep(1000 * (atoi(argv[1]) + atoi(argv[2]) / size));
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
