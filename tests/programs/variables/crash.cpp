// Rank 1 crashes once rank 0 computes in the same function, and rank 2 waits in MPI.
#include <mpi.h>
#include <string>
#include <vector>

struct Cell {
    int id;
    double heat;
};

__attribute__((noipa)) void work(int rank, volatile int *target, const std::vector<double> &field, Cell &cell) {
    int ready = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 2)
        MPI_Recv(&ready, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    while (*target == 0) {
    }
    MPI_Send(field.data(), 1, MPI_DOUBLE, cell.id, rank, MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
    int rank, zero = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    std::vector<double> field(rank + 6, 0.5);
    std::string label = "<b>heat</b>";
    Cell cell = {rank, 1.5};
    work(rank, rank == 1 ? nullptr : &zero, field, cell);
    MPI_Send(label.data(), 1, MPI_CHAR, 0, 0, MPI_COMM_WORLD);
    MPI_Finalize();
}
