/* Every rank writes its letter at its own place in one file, with MPI-IO; or with a second argument, reads it. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank;
    MPI_File file;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    char letter = 'a' + rank;
    MPI_File_open(MPI_COMM_WORLD, argv[1], argc > 2 ? MPI_MODE_RDONLY : MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    if (argc > 2)
        MPI_File_read_at_all(file, rank, &letter, 1, MPI_CHAR, MPI_STATUS_IGNORE);
    else
        MPI_File_write_at_all(file, rank, &letter, 1, MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    printf("rank %d has %c\n", rank, letter);
    return MPI_Finalize();
}
