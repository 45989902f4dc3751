/* Each PROGRAM is an MPI program of its own, and the first argument says which is to run.
 *
 * tests/system/diagnosis/verdicts.rs reads a program's heading: its name, its ranks and, if it is
 * faulty, the kind of finding that it must get and some words of that. "a|b" allows either kind,
 * for a mistake that only one MPI survives. The finding must name just the lines marked "here".
 *
 * Parts of a name have a meaning. A faulty program with "strict" runs in strict mode. One with
 * "thread", "funneled" or "serialized" asks for that thread level. The name "all" runs every
 * correct program that is for this many ranks and that needs no thread level, one after the other. */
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
/* Any datatype may be used with these bytes. */
_Alignas(16) char untyped[64];
MPI_Request requests[4];
MPI_Status statuses[4];
MPI_Comm part;

/* Long enough for the ranks that wait to be looked at closely. */
static inline void dawdle(void) { usleep(1300000); }

static struct {
    const char *name;
    int ranks, is_faulty;
    void (*run)(void);
} programs[256], *last = programs;

#define PROGRAM(name, ranks, ...) \
    static void name(void); \
    __attribute__((constructor)) static void add_##name(void) { *last++ = (__typeof__(*last)){#name, ranks, sizeof #__VA_ARGS__ > 1, name}; } \
    static __attribute__((noinline)) void name(void)

static int thread_level(const char *name) {
    if (strstr(name, "funneled"))
        return MPI_THREAD_FUNNELED;
    if (strstr(name, "serialized"))
        return MPI_THREAD_SERIALIZED;
    return strstr(name, "thread") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
}

int main(int argc, char **argv) {
    int given;
    MPI_Init_thread(&argc, &argv, thread_level(argv[1]), &given);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    other = rank ^ 1, next = (rank + 1) % size, previous = (rank + size - 1) % size;
    for (__typeof__(last) program = programs; program < last; program++) {
        if (!strcmp(argv[1], program->name)) {
            program->run();
        } else if (!strcmp(argv[1], "all") && !program->is_faulty && program->ranks == size && thread_level(program->name) == MPI_THREAD_SINGLE) {
            program->run();
            MPI_Barrier(WORLD);
        }
    }
    MPI_Finalize();
    return 0;
}
