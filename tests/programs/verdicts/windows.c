/* One-sided communication: faulty programs, and correct ones that look much like them. */
#include "suite.h"

enum { CELLS = 8 };

static MPI_Win window;
static int *cells;

static void open_window(void) {
    MPI_Win_allocate(CELLS * sizeof *cells, sizeof *cells, MPI_INFO_NULL, WORLD, &cells, &window);
    memset(cells, 0, CELLS * sizeof *cells);
    MPI_Barrier(WORLD);
}

static void fence(void) { MPI_Win_fence(0, window); }

static void close_window(void) {
    fence();
    MPI_Win_free(&window);
}

static MPI_Group group_of(int member) {
    MPI_Group everyone, group;
    MPI_Comm_group(WORLD, &everyone);
    MPI_Group_incl(everyone, 1, &member, &group);
    MPI_Group_free(&everyone);
    return group;
}

PROGRAM(puts_outside_an_epoch, 2, "window_epoch|mpi_error", "outside any epoch") {
    open_window();
    if (rank == 0)
        MPI_Put(&one, 1, MPI_INT, 1, 0, 1, MPI_INT, window); /* here */
    close_window();
}

PROGRAM(promises_no_put, 2, "window_epoch", "gave MPI_MODE_NOPUT") {
    open_window();
    MPI_Win_fence(MPI_MODE_NOPUT, window); /* here */
    if (rank == 0)
        MPI_Put(&one, 1, MPI_INT, 1, 0, 1, MPI_INT, window); /* here */
    close_window();
}

PROGRAM(gets_another_type, 2, "window_access", "1 of MPI_INT at the origin, but 1 of MPI_FLOAT") {
    open_window();
    fence();
    MPI_Get(&got, 1, MPI_INT, other, 0, 1, MPI_FLOAT, window); /* here */
    close_window();
}

PROGRAM(reaches_past_the_window, 2, "window_access|mpi_error", "needs a window of 36 bytes") {
    /* The ranks' units differ, and the one that counts is the target's. */
    MPI_Win_create(in, 32, rank == 1 ? sizeof *in : 1, MPI_INFO_NULL, WORLD, &window); /* here */
    fence();
    if (rank == 0)
        MPI_Put(&one, 1, MPI_INT, 1, CELLS, 1, MPI_INT, window); /* here */
    close_window();
}

PROGRAM(frees_the_memory_early, 2, "window_access", "freed its memory") {
    cells = calloc(CELLS, sizeof *cells);
    MPI_Win_create(cells, CELLS * sizeof *cells, 1, MPI_INFO_NULL, WORLD, &window); /* here */
    free(cells); /* here */
    close_window();
}

PROGRAM(puts_where_another_gets, 3, "window_race", "read the same memory with MPI_Get") {
    open_window();
    fence();
    if (rank == 1)
        MPI_Put(out, 4, MPI_INT, 0, 0, 4, MPI_INT, window); /* here */
    if (rank == 2)
        MPI_Get(in, 2, MPI_INT, 0, 3, 2, MPI_INT, window); /* here */
    close_window();
}

PROGRAM(stores_where_another_gets, 2, "window_race", "rank 1 changed the same memory") {
    open_window();
    fence();
    if (rank == 0)
        MPI_Get(&got, 1, MPI_INT, 1, 2, 1, MPI_INT, window); /* here */
    cells[2] = 7;
    MPI_Win_fence(0, window); /* here */
    MPI_Win_free(&window);
}

PROGRAM(gets_without_a_flush, 2, "window_race", "no flush or unlock between them") {
    open_window();
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, other, 0, window);
    MPI_Put(&one, 1, MPI_INT, other, 0, 1, MPI_INT, window); /* here */
    MPI_Win_flush_local(other, window);
    MPI_Get(&got, 1, MPI_INT, other, 0, 1, MPI_INT, window); /* here */
    MPI_Win_unlock(other, window);
    MPI_Win_free(&window);
}

PROGRAM(strict_forgets_to_flush_before_a_barrier, 3, "window_race", "under shared locks") {
    open_window();
    MPI_Win_lock_all(0, window);
    if (rank == 1)
        MPI_Put(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, window); /* here */
    MPI_Barrier(WORLD);
    if (rank == 2)
        MPI_Get(&got, 1, MPI_INT, 0, 0, 1, MPI_INT, window); /* here */
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

PROGRAM(waits_for_an_origin_that_never_starts, 2, "deadlock", "with MPI_Win_complete") {
    open_window();
    if (rank == 0) {
        MPI_Win_post(group_of(1), 0, window);
        MPI_Win_wait(window); /* here */
    }
    MPI_Barrier(WORLD); /* here */
}

PROGRAM(waits_while_it_holds_a_lock, 2, "deadlock", "has not unlocked it") {
    open_window();
    if (rank == 0)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    MPI_Barrier(WORLD);
    if (rank == 1) {
        /* Which of these calls waits for the lock is up to MPI. */
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window), MPI_Get(&got, 1, MPI_INT, 0, 0, 1, MPI_INT, window), MPI_Win_unlock(0, window); /* here */
    }
    MPI_Barrier(WORLD); /* here */
}

PROGRAM(reaches_before_the_window, 2, "window_access|mpi_error", "target_disp = -1, but") {
    open_window();
    fence();
    if (rank == 0)
        MPI_Get(&got, 1, MPI_INT, 1, -1, 1, MPI_INT, window); /* here */
    close_window();
}

PROGRAM(shares_epochs_without_meeting, 3) {
    MPI_Datatype every_other;
    MPI_Type_vector(2, 1, 2, MPI_INT, &every_other);
    MPI_Type_commit(&every_other);
    open_window();
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    if (rank > 0)
        MPI_Put(out, 2, MPI_INT, 0, rank - 1, 1, every_other, window);
    MPI_Accumulate(&one, 1, MPI_INT, 0, 4, 1, MPI_INT, MPI_SUM, window);
    MPI_Get(&got, 1, MPI_INT, 0, 5, 1, MPI_INT, window);
    MPI_Put(NULL, 0, MPI_INT, 0, 1000, 0, MPI_INT, window);
    MPI_Put(&one, 1, MPI_INT, MPI_PROC_NULL, 1000, 1, MPI_INT, window);
    cells[CELLS - 1] = 7;
    fence();
    MPI_Get(in, CELLS, MPI_INT, next, 0, CELLS, MPI_INT, window);
    MPI_Win_fence(MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOSUCCEED, window);
    if (rank == 0 && cells[4] != size)
        abort();
    MPI_Win_free(&window);
    MPI_Type_free(&every_other);
}

PROGRAM(posts_and_starts_in_a_ring, 3) {
    MPI_Group origin = group_of(previous), target = group_of(next);
    open_window();
    for (int round = 0, is_done; round < 3; round++) {
        MPI_Win_post(origin, 0, window);
        MPI_Win_start(target, 0, window);
        MPI_Put(&round, 1, MPI_INT, next, 0, 1, MPI_INT, window);
        MPI_Win_complete(window);
        for (is_done = 0; round == 1 && !is_done;)
            MPI_Win_test(window, &is_done);
        if (!is_done)
            MPI_Win_wait(window);
        if (cells[0] != round)
            abort();
    }
    MPI_Win_free(&window);
    MPI_Group_free(&origin);
    MPI_Group_free(&target);
}

PROGRAM(orders_shared_locks_by_other_means, 3) {
    open_window();
    MPI_Win_lock_all(0, window);
    /* A message orders these two puts, and a barrier the get. */
    if (rank == 2)
        MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, IGNORE);
    if (rank > 0)
        MPI_Put(&rank, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
    MPI_Win_flush(0, window);
    if (rank == 1)
        MPI_Send(NULL, 0, MPI_INT, 2, 0, WORLD);
    MPI_Barrier(WORLD);
    MPI_Rget(&got, 1, MPI_INT, 0, 0, 1, MPI_INT, window, requests);
    MPI_Wait(requests, IGNORE);
    if (got != 2)
        abort();

    /* The ranks take turns by an atomic counter. */
    MPI_Barrier(WORLD);
    do {
        MPI_Fetch_and_op(NULL, &got, MPI_INT, 0, 1, MPI_NO_OP, window);
        MPI_Win_flush(0, window);
    } while (got != rank);
    MPI_Put(&rank, 1, MPI_INT, 0, 2, 1, MPI_INT, window);
    MPI_Win_flush(0, window);
    MPI_Accumulate(&one, 1, MPI_INT, 0, 1, 1, MPI_INT, MPI_SUM, window);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

PROGRAM(reaches_attached_memory, 3) {
    MPI_Aint addresses[3], own;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
    /* Attaching memory does not touch it, so a send may be reading it meanwhile. */
    MPI_Issend(in, 1, MPI_INT, next, 0, WORLD, requests);
    MPI_Win_attach(window, in, 2 * sizeof *in);
    MPI_Recv(&got, 1, MPI_INT, previous, 0, WORLD, IGNORE);
    MPI_Wait(requests, IGNORE);
    MPI_Get_address(&in[1], &own);
    MPI_Allgather(&own, 1, MPI_AINT, addresses, 1, MPI_AINT, WORLD);
    fence();
    MPI_Put(&rank, 1, MPI_INT, next, addresses[next], 1, MPI_INT, window);
    fence();
    MPI_Win_detach(window, in);
    MPI_Win_free(&window);
    if (in[1] != previous)
        abort();
}

PROGRAM(swaps_into_the_compared_value, 3) {
    int expected = 0;
    open_window();
    fence();
    MPI_Compare_and_swap(&one, &expected, &expected, MPI_INT, 0, 0, window);
    close_window();
}

PROGRAM(keeps_wide_numbers_in_memory_from_mpi, 3) {
    long double *number;
    MPI_Win_allocate(sizeof *number, sizeof *number, MPI_INFO_NULL, WORLD, &number, &window);
    *number = 1;
    MPI_Win_free(&window);

    MPI_Win_allocate_shared(sizeof *number, 1, MPI_INFO_NULL, MPI_COMM_SELF, &number, &window);
    *number = 1;
    MPI_Win_free(&window);

    MPI_Alloc_mem(sizeof *number, MPI_INFO_NULL, &number);
    *number = 1;
    MPI_Free_mem(number);
}
