/* Overwrites its own record, again and again, with numbers from the seed that it is given. */
#include <fcntl.h>
#include <mpi.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Barrier(MPI_COMM_WORLD);
    srandom(atoi(argv[1]));
    int file = open(getenv("SKEP_RECORD"), O_RDWR);
    size_t size = lseek(file, 0, SEEK_END);
    int64_t *record = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (record == MAP_FAILED || ftruncate(file, 0) == 0)
        return 1;
    for (int round = 0; round < 3; round++) {
        const int64_t choices[] = {0, 1, 2, 3, 5, -1, 9, 4000, INT64_MAX, INT64_MIN};
        /* The first seven words must be sound, or it would not be read at all. */
        for (size_t at = 7; at < size / sizeof *record; at++)
            record[at] = choices[random() % 10];
        usleep(600000);
    }
    MPI_Finalize();
    return 0;
}
