/* Each PROGRAM is an MPI program of its own, and the first argument says which is to run.
 *
 * tests/verdicts.rs reads its name, its ranks, the finding that it must get and some words of that from the heading.
 * The finding must name just the lines that are marked "here". */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
/* More than any MPI buffers. */
enum { LARGE = 1 << 20 };

int rank, size, other, next, previous, one = 1, got;
int out[LARGE], in[LARGE];
MPI_Request requests[4];
MPI_Status statuses[4];
MPI_Comm part;

/* Long enough for the ranks that wait to be looked at closely. */
static inline void dawdle(void) { usleep(1300000); }

static struct {
    const char *name;
    void (*run)(void);
} programs[128], *last = programs;

#define PROGRAM(name, ...) \
    static void name(void); \
    __attribute__((constructor)) static void add_##name(void) { *last++ = (__typeof__(*last)){#name, name}; } \
    static __attribute__((noinline)) void name(void)

int main(int argc, char **argv) {
    int given;
    MPI_Init_thread(&argc, &argv, strstr(argv[1], "thread") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &given);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    other = rank ^ 1, next = (rank + 1) % size, previous = (rank + size - 1) % size;
    while (strcmp((--last)->name, argv[1]))
        ;
    last->run();
    MPI_Finalize();
    return 0;
}
