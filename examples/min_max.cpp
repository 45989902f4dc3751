// Finds the smallest and the largest of numbers that are spread over all ranks, and which ranks hold them.
#include <algorithm>
#include <iostream>
#include <mpi.h>
#include <random>
#include <vector>

// This is the layout that MPI_DOUBLE_INT stands for.
struct ValueAndRank {
    double value;
    int rank;
};

// The same rank always gets the same numbers, so anybody can check them.
static std::vector<double> numbers_of(int rank) {
    std::mt19937 generator(rank);
    std::vector<double> numbers(100000);
    std::generate(numbers.begin(), numbers.end(), [&] { return std::normal_distribution<>()(generator); });
    return numbers;
}

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    const auto numbers = numbers_of(rank);
    const auto [smallest, largest] = std::minmax_element(numbers.begin(), numbers.end());
    ValueAndRank min{*smallest, rank};
    ValueAndRank max{*largest, rank};

    // Unlike MPI_Reduce, this gives the result to all. In place, it replaces each rank's own.
    MPI_Allreduce(MPI_IN_PLACE, &min, 1, MPI_DOUBLE_INT, MPI_MINLOC, MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &max, 1, MPI_DOUBLE_INT, MPI_MAXLOC, MPI_COMM_WORLD);

    // No rank may have a number beyond them, and the ranks that are named must have them.
    bool has_one_beyond = *smallest < min.value || *largest > max.value;
    bool lacks_min = rank == min.rank && *smallest != min.value;
    bool lacks_max = rank == max.rank && *largest != max.value;
    bool is_wrong = has_one_beyond || lacks_min || lacks_max;
    std::cout << "Minimum " << min.value << " on rank " << min.rank << ", maximum " << max.value << " on rank "
              << max.rank << ": " << (is_wrong ? "WRONG" : "correct") << std::endl;

    MPI_Finalize();
    return is_wrong;
}
