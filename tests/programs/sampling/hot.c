/* Spends known amounts of processor time at marked lines. The argument is that of the line "own",
 * in milliseconds. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static volatile double value = 1;
static char from[1 << 22], to[1 << 22];
static volatile size_t size = sizeof from;

static double thread_ms(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1e3 + time.tv_nsec * 1e-6;
}

static void *copy(void *unused) {
    for (double end = thread_ms() + 120; thread_ms() < end;)
        memcpy(to, from, size); /* library */
    return unused;
}

static void iterate(int ms) {
    // clang-format off
    for (double end = thread_ms() + ms; thread_ms() < end;)
        for (int i = 0; i < 100000; i++) value = value * 0.5 + 1; /* own */
    // clang-format on
}

static void write_file(void) {
    FILE *file = fopen("values.txt", "w");
    for (double end = thread_ms() + 30; thread_ms() < end;) {
        for (int i = 0; i < 1000; i++)
            fprintf(file, "%.12f\n", value);
    }
    fclose(file);
}

int main(int argc, char **argv) {
    int rank;
    usleep(150000);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    /* Any other rank spins in the barrier meanwhile, which is not computing. */
    if (rank == 0) {
        pthread_t thread;
        pthread_create(&thread, NULL, copy, NULL);
        iterate(atoi(argv[1]));
        write_file();
        pthread_join(thread, NULL);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return to[0];
}
