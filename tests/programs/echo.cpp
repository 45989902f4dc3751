// Shows what each rank is given, and writes one file of its own and one under a shared name.
#include <mpi.h>
#include <sched.h>

#include <cstdlib>
#include <fstream>
#include <iostream>
#include <string>

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    std::string input, args;
    std::getline(std::cin, input);
    for (int i = 1; i < argc; i++)
        args += std::string("[") + argv[i] + "]";
    const char *colour = std::getenv("COLOUR");
    std::cout << "input=" << input << " args=" << args << " colour=" << (colour ? colour : "") << "\n";

    cpu_set_t cpus;
    sched_getaffinity(0, sizeof cpus, &cpus);
    std::cerr << "cpus=" << CPU_COUNT(&cpus) << " on=" << sched_getcpu() << "\n";
    std::ofstream("rank" + std::to_string(rank) + ".txt") << "from " << rank;
    MPI_Finalize();
}
