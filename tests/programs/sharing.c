/* The ways in which MPI programs use one folder from several nodes. Rank 0 prints how many checks failed. */
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

static int rank, size, wrong;

#define CHECK(holds) ((holds) ? 0 : (wrong++, printf("rank %d: line %d failed\n", rank, __LINE__)))

static void barrier(void) { MPI_Barrier(MPI_COMM_WORLD); }

/* The file must hold the numbers from 0 to count - 1. */
static void check_numbers(const char *name, int count) {
    barrier();
    FILE *file = fopen(name, "r");
    int value, read = 0;
    while (file && fread(&value, sizeof value, 1, file) == 1 && value == read)
        read++;
    CHECK(read == count && feof(file));
    if (file)
        fclose(file);
}

static void append_in_turn(void) {
    for (int turn = 0; turn < 5 * size; turn++) {
        if (turn % size == rank) {
            FILE *file = fopen("turns", "a");
            fwrite(&turn, sizeof turn, 1, file);
            fclose(file);
        }
        barrier();
    }
    check_numbers("turns", 5 * size);
}

static void write_records(void) {
    int file = open("records", O_WRONLY | O_CREAT, 0644);
    for (int record = rank; record < 100 * size; record += size)
        CHECK(pwrite(file, &record, sizeof record, record * sizeof record) == sizeof record);
    check_numbers("records", 100 * size);
    close(file);
}

static void count_under_lock(void) {
    int file = open("counter", O_RDWR | O_CREAT, 0644), value = 0;
    for (int step = 0; step < 50; step++) {
        CHECK(lockf(file, F_LOCK, 0) == 0);
        CHECK(pread(file, &value, sizeof value, 0) >= 0);
        value++;
        CHECK(pwrite(file, &value, sizeof value, 0) == sizeof value);
        CHECK(lockf(file, F_ULOCK, 0) == 0);
    }
    barrier();
    CHECK(pread(file, &value, sizeof value, 0) == sizeof value && value == 50 * size);
    close(file);
}

/* This is what the serial HDF5 library does when ranks take turns with one file. */
static void lock_in_turn_without_waiting(void) {
    for (int turn = 0; turn < 10 * size; turn++) {
        if (turn % size == rank) {
            int file = open("locked", O_RDWR | O_CREAT, 0644);
            CHECK(flock(file, LOCK_EX | LOCK_NB) == 0);
            close(file);
        }
        barrier();
    }
}

static void fill_a_mapping(void) {
    int file = open("mapped", O_RDWR | O_CREAT, 0644), bytes = 300 * size * sizeof(int);
    CHECK(ftruncate(file, bytes) == 0);
    barrier();
    int *numbers = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    for (int at = 300 * rank; at < 300 * (rank + 1); at++)
        numbers[at] = at;
    munmap(numbers, bytes);
    close(file);
    check_numbers("mapped", 300 * size);
}

static void write_with_mpi_io(void) {
    enum { COUNT = 2000 };
    int mine[COUNT];
    for (int at = 0; at < COUNT; at++)
        mine[at] = at * size + rank;
    MPI_Datatype column;
    MPI_Type_vector(COUNT, 1, size, MPI_INT, &column);
    MPI_Type_commit(&column);

    MPI_File file;
    for (int round = 0; round < 6; round++) {
        char name[20];
        sprintf(name, "strided%d", round);
        MPI_File_open(MPI_COMM_WORLD, name, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
        MPI_File_set_view(file, rank * sizeof(int), MPI_INT, column, "native", MPI_INFO_NULL);
        (round % 2 ? MPI_File_write_all : MPI_File_write)(file, mine, COUNT, MPI_INT, MPI_STATUS_IGNORE);
        MPI_File_close(&file);
        check_numbers(name, COUNT * size);
    }
    MPI_Type_free(&column);

    MPI_File_open(MPI_COMM_WORLD, "ordered", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    for (int at = 0; at < 5; at++)
        CHECK(MPI_File_write_ordered(file, mine + at, 1, MPI_INT, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    MPI_File_close(&file);
    check_numbers("ordered", 5 * size);
}

static void wait_for_a_stop_file(void) {
    CHECK(access("STOP", F_OK) != 0);
    barrier();
    if (rank == size - 1)
        close(creat("STOP", 0644));
    while (access("STOP", F_OK) != 0)
        usleep(1000);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    append_in_turn();
    write_records();
    count_under_lock();
    lock_in_turn_without_waiting();
    fill_a_mapping();
    write_with_mpi_io();
    wait_for_a_stop_file();
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        printf("wrong %d\n", wrong);
    return MPI_Finalize();
}
