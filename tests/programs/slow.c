/* Loses a known part of its run to the cause that its first argument names. With a second argument it
 * is the tuned twin. Its work is mostly sleep, so that it needs no processors of its own. */
#include <fcntl.h>
#include <mpi.h>
#include <stdbool.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { BLOCK = 1 << 18 };

static int rank, size;
static bool is_tuned;
static bool naps = true;
static int block[BLOCK];

/* MPI calls this while it waits. A rank that naps instead of spinning leaves the processors free. */
int sched_yield(void) {
    return naps ? usleep(20) : syscall(SYS_sched_yield);
}

static void work(int milliseconds) {
    usleep(1000 * milliseconds);
}

static void sum_up(void) {
    MPI_Allreduce(MPI_IN_PLACE, block, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD); /* sum */
}

/* Two of three ranks wait for two thirds of the run, which is 44%. */
static void imbalance(void) {
    for (int step = 0; step < 5; step++) {
        work(is_tuned ? 50 : rank == 0 ? 90 : 30);
        sum_up();
    }
}

/* Two of three ranks wait for three quarters of the run, which is 50%. */
static void serial_part(void) {
    work(is_tuned ? 120 : rank == 0 ? 360 : 0);
    MPI_Bcast(block, 1, MPI_INT, 0, MPI_COMM_WORLD);
    work(120);
    sum_up();
}

/* Two ranks take turns, which is 50%. */
static void late_sender(void) {
    for (int step = 0; step < 4; step++) {
        if (rank == 0) {
            work(is_tuned ? 0 : 60);
            MPI_Send(block, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
            work(is_tuned ? 60 : 0);
        } else {
            MPI_Recv(block, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            work(60);
        }
        sum_up();
    }
}

/* One of three ranks works at a time, which is 67%. */
static void chain(void) {
    work(is_tuned ? 240 : 0);
    if (rank > 0) {
        MPI_Recv(block, 1, MPI_INT, rank - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    work(is_tuned ? 0 : 240);
    if (rank < size - 1) {
        MPI_Send(block, 1, MPI_INT, rank + 1, 0, MPI_COMM_WORLD);
    }
}

/* Half of the run goes on single numbers, which is 50% less the loop round the calls. */
static void tiny_messages(void) {
    work(240);
    double end = MPI_Wtime() + (is_tuned ? 0 : 0.24);
    int count = is_tuned ? BLOCK : 1;
    /* A nap would take far longer than a message. */
    naps = false;
    do {
        if (rank == 0) {
            block[0] = MPI_Wtime() < end;
            MPI_Ssend(block, count, MPI_INT, 1, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(block, count, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
    } while (block[0]);
}

/* Half of the run goes on handing out blocks, which is 50%. */
static void loop_of_sends(void) {
    work(240);
    double end = MPI_Wtime() + 0.24;
    do {
        block[0] = MPI_Wtime() < end;
        if (is_tuned) {
            MPI_Bcast(block, BLOCK, MPI_INT, 0, MPI_COMM_WORLD);
        } else if (rank == 0) {
            for (int peer = 1; peer < size; peer++) {
                MPI_Send(block, BLOCK, MPI_INT, peer, 0, MPI_COMM_WORLD);
            }
        } else {
            MPI_Recv(block, BLOCK, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
    } while (block[0]);
}

/* A step takes 90 ms, and the average of three ranks needs 40, which is 56%. */
static void needless_barriers(void) {
    for (int step = 0; step < 6; step++) {
        work(step % size == rank ? 90 : 15);
        if (!is_tuned) {
            MPI_Barrier(MPI_COMM_WORLD);
        }
    }
}

/* Rank 0 writes for half of the run while the other waits, which is 50%. */
static void file_io(void) {
    work(240);
    double end = MPI_Wtime() + (is_tuned ? 0 : 0.24);
    if (rank == 0) {
        int file = open("out", O_WRONLY | O_CREAT, 0600);
        while (pwrite(file, block, sizeof block, 0) > 0 && MPI_Wtime() < end) {
        }
        close(file);
    }
    sum_up();
}

/* Each rank writes for half of the run, which is 50%. */
static void mpi_io(void) {
    MPI_File file;
    MPI_File_open(MPI_COMM_WORLD, "out", MPI_MODE_WRONLY | MPI_MODE_CREATE, MPI_INFO_NULL, &file);
    work(500);
    double end = MPI_Wtime() + (is_tuned ? 0 : 0.5);
    do {
        MPI_File_write_at(file, rank * sizeof block, block, BLOCK, MPI_INT, MPI_STATUS_IGNORE);
    } while (MPI_Wtime() < end);
    MPI_File_close(&file);
}

/* One of two threads computes, which is 50%. */
static void idle_threads(void) {
    double end = MPI_Wtime() + 0.4;
#pragma omp parallel if (is_tuned)
    while (MPI_Wtime() < end) {
        for (volatile int i = 0; i < 100000; i++) {
        }
    }
}

#define CAUSE(function) {#function, function}

static const struct {
    const char *name;
    void (*run)(void);
} CAUSES[] = {
    CAUSE(imbalance),     CAUSE(serial_part),       CAUSE(late_sender), CAUSE(chain),
    CAUSE(tiny_messages), CAUSE(loop_of_sends),     CAUSE(file_io),     CAUSE(mpi_io),
    CAUSE(idle_threads),  CAUSE(needless_barriers),
};

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    is_tuned = argc > 2;
    for (size_t i = 0; i < sizeof CAUSES / sizeof *CAUSES; i++) {
        if (strcmp(argv[1], CAUSES[i].name) == 0) {
            CAUSES[i].run();
        }
    }
    MPI_Finalize();
    return 0;
}
