/* Buffers in use, overlaps, the states of requests, and signatures. */
#include "suite.h"
#include <signal.h>
#include <sys/mman.h>

static void receive(int count) { MPI_Recv(in, count, MPI_INT, other, 0, WORLD, IGNORE); }

static MPI_Datatype column_of(int rows, int columns) {
    MPI_Datatype column;
    MPI_Type_vector(rows, 1, columns, MPI_INT, &column);
    MPI_Type_commit(&column);
    return column;
}

PROGRAM(send_buffer_changed, 2, "buffer_in_use", "changed the send buffer of MPI_Isend") {
    MPI_Datatype column = column_of(100, 10);
    MPI_Isend(out, 1, column, other, 0, WORLD, requests); /* here */
    MPI_Type_free(&column);
    out[570]++;
    receive(100);
    MPI_Wait(requests, IGNORE); /* here */
}

PROGRAM(send_buffer_unmapped, 2, "buffer_in_use", "freed, or left the scope of, the send buffer") {
    int *huge = calloc(16 * LARGE, sizeof *huge);
    MPI_Send_init(huge, 4, MPI_INT, other, 0, WORLD, requests); /* here */
    MPI_Start(requests);
    receive(4);
    MPI_Barrier(WORLD);
    free(huge);
    MPI_Wait(requests, IGNORE); /* here */
}

PROGRAM(receive_buffer_written, 2, "buffer_in_use", "changed the receive buffer of MPI_Irecv") {
    MPI_Irecv(in + 1, 3, MPI_INT, other, 0, WORLD, requests); /* here */
    MPI_Send(out, 3, MPI_INT, other, 0, WORLD);
    in[2] = 7;
    MPI_Wait(requests, IGNORE); /* here */
}

PROGRAM(strict_receive_buffer_read, 2, "failed_check", "the receive buffer of MPI_Irecv at") {
    int value = 0;
    MPI_Irecv(&value, 1, MPI_INT, other, 0, WORLD, requests);
    MPI_Send(&one, 1, MPI_INT, other, 0, WORLD);
    if (rank == 0)
        got = value; /* here */
    MPI_Wait(requests, IGNORE);
}

PROGRAM(buffers_overlap, 2, "overlapping_buffers", "still in use as the receive buffer") {
    MPI_Irecv(in, 4, MPI_INT, other, 0, WORLD, requests); /* here */
    MPI_Irecv(in + 3, 4, MPI_INT, other, 0, WORLD, requests + 1); /* here */
    MPI_Send(out, 4, MPI_INT, other, 0, WORLD);
    MPI_Send(out, 4, MPI_INT, other, 0, WORLD);
    MPI_Waitall(2, requests, statuses);
}

PROGRAM(blocks_overlap, 2, "overlapping_buffers", "displs[1] is 1 with a count of 2") {
    MPI_Gatherv(out, 2, MPI_INT, in, (int[]){2, 2}, (int[]){0, 1}, MPI_INT, 0, WORLD); /* here */
}

PROGRAM(sends_from_where_it_receives, 2, "overlapping_buffers", "MPI_Sendrecv_replace") {
    MPI_Sendrecv(in, 4, MPI_INT, other, 0, in + 2, 4, MPI_INT, other, 0, WORLD, IGNORE); /* here */
}

PROGRAM(active_receive_freed, 2, "request_misuse", "which had not been completed") {
    MPI_Irecv(in, 1, MPI_INT, other, 0, WORLD, requests); /* here */
    MPI_Request_free(requests); /* here */
    MPI_Ssend(&one, 1, MPI_INT, other, 0, WORLD);
    MPI_Barrier(WORLD);
}

PROGRAM(never_started, 2, "request_misuse", "but never started it") {
    MPI_Recv_init(in, 1, MPI_INT, other, 0, WORLD, requests); /* here */
    MPI_Wait(requests, IGNORE); /* here */
}

PROGRAM(ready_send_too_early, 1, "request_misuse", "posted the receive only later") {
    MPI_Irsend(&one, 1, MPI_INT, 0, 0, WORLD, requests); /* here */
    /* Times must be some microseconds apart to count. */
    usleep(1000);
    MPI_Recv(&got, 1, MPI_INT, 0, 0, WORLD, IGNORE); /* here */
    MPI_Wait(requests, IGNORE);
}

PROGRAM(no_buffer_attached, 2, "invalid_argument|mpi_error", "had attached no buffer") {
    if (rank == 0)
        MPI_Bsend(out, 4, MPI_INT, 1, 0, WORLD); /* here */
    else
        receive(4);
}

PROGRAM(taken_and_not_received, 2, "unreceived_message", "took a message from rank 1 (tag 0)") {
    MPI_Message message;
    if (rank == 1)
        MPI_Send(&one, 1, MPI_INT, 0, 0, WORLD);
    else
        MPI_Mprobe(1, 0, WORLD, &message, IGNORE); /* here */
}

PROGRAM(three_ints_as_doubles, 2, "type_mismatch", "received it as MPI_DOUBLE") {
    MPI_Message message;
    if (rank == 1) {
        MPI_Send(out, 3, MPI_INT, 0, 0, WORLD); /* here */
        return;
    }
    MPI_Mprobe(1, 0, WORLD, &message, IGNORE);
    MPI_Mrecv(untyped, 2, MPI_DOUBLE, &message, IGNORE); /* here */
}

PROGRAM(block_too_long, 2, "collective_mismatch|mpi_error", "to send 3 MPI_INT to rank 0") {
    MPI_Gatherv(out, 2 + rank, MPI_INT, in, (int[]){2, 2}, (int[]){0, 4}, MPI_INT, 0, WORLD); /* here */
}

PROGRAM(in_place_on_one_rank, 2, "collective_mismatch", "MPI_Allreduce with MPI_IN_PLACE") {
    MPI_Allreduce(rank ? &one : MPI_IN_PLACE, &got, 1, MPI_INT, MPI_SUM, WORLD); /* here */
}

PROGRAM(grids_differ, 2, "collective_mismatch", "dims = {2, 1} and periods = {0, 1}") {
    MPI_Cart_create(WORLD, 2, (int[]){1 + rank, 2 - rank}, (int[]){0, 1}, 0, &part); /* here */
    MPI_Comm_free(&part);
}

PROGRAM(choices_that_may_differ, 2) {
    MPI_Scan(rank ? &one : MPI_IN_PLACE, &got, 1, MPI_INT, MPI_SUM, WORLD);
    MPI_Cart_create(WORLD, 1, &size, (int[]){1 + rank}, 0, &part);
    MPI_Comm_free(&part);
}

PROGRAM(types_differ_late_in_a_loop, 2, "collective_mismatch", "MPI_Bcast with MPI_FLOAT") {
    for (int round = 0; round < 100; round++)
        MPI_Bcast(untyped, 1, rank && round == 50 ? MPI_FLOAT : MPI_INT, 0, WORLD); /* here */
}

static void add(void *from, void *to, int *count, MPI_Datatype *type) {
    (void)count, (void)type;
    *(int *)to += *(int *)from;
}

static void multiply(void *from, void *to, int *count, MPI_Datatype *type) {
    (void)count, (void)type;
    *(int *)to *= *(int *)from;
}

PROGRAM(own_operations_differ, 2, "collective_mismatch", "another operation of its own") {
    MPI_Op operation;
    MPI_Op_create(rank ? add : multiply, 1, &operation);
    MPI_Allreduce(&one, &got, 1, MPI_INT, operation, WORLD); /* here */
    MPI_Op_free(&operation);
}

PROGRAM(one_function_under_two_handles, 2) {
    MPI_Op operations[2];
    MPI_Op_create(add, 1, operations);
    MPI_Op_create(add, 1, operations + 1);
    MPI_Allreduce(&one, &got, 1, MPI_INT, operations[rank], WORLD);
    MPI_Op_free(operations), MPI_Op_free(operations + 1);
}

PROGRAM(touches_only_the_holes, 2) {
    MPI_Datatype column = column_of(8, 4);
    MPI_Irecv(in, 1, column, other, 0, WORLD, requests);
    MPI_Irecv(in + 1, 1, column, other, 0, WORLD, requests + 1);
    MPI_Isend(in + 2, 1, column, other, 0, WORLD, requests + 2);
    for (int row = 0; row < 8; row++)
        in[4 * row + 3]++;
    MPI_Send(in + 3, 1, column, other, 0, WORLD);
    MPI_Waitall(3, requests, statuses);
    MPI_Sendrecv(in, 1, column, other, 0, in + 1, 1, column, other, 0, WORLD, IGNORE);
    MPI_Type_free(&column);
}

PROGRAM(swaps_two_send_buffers, 2) {
    int values[2] = {0}, *mine = values, *spare = values + 1;
    requests[0] = requests[1] = MPI_REQUEST_NULL;
    for (int round = 0; round < 6; round++) {
        MPI_Wait(requests, IGNORE);
        *mine = round;
        MPI_Isend(mine, 1, MPI_INT, other, 0, WORLD, requests);
        receive(1);
        int *used = mine;
        mine = spare, spare = used;
        requests[2] = requests[0], requests[0] = requests[1], requests[1] = requests[2];
    }
    MPI_Waitall(2, requests, statuses);
}

PROGRAM(message_arrives_during_other_calls, 2) {
    char bytes[3] = {0};
    for (int round = 1; round < 4; round++) {
        MPI_Irecv(bytes + 1, 1, MPI_CHAR, other, 0, WORLD, requests);
        MPI_Irecv(in, 1, MPI_INT, other, 1, WORLD, requests + 1);
        bytes[0]++, bytes[2]++;
        MPI_Send(bytes, 1, MPI_CHAR, other, 0, WORLD);
        MPI_Send(&round, 1, MPI_INT, other, 1, WORLD);
        for (got = 0; !got;)
            MPI_Test(requests + 1, &got, IGNORE);
        MPI_Wait(requests, IGNORE);
    }
}

PROGRAM(persistent_requests_share_a_buffer, 2) {
    MPI_Send_init(in, 2, MPI_INT, other, 0, WORLD, requests);
    MPI_Recv_init(in, 2, MPI_INT, other, 0, WORLD, requests + 1);
    for (int round = 0; round < 4; round++) {
        MPI_Waitall(2, requests, statuses);
        in[0]++;
        MPI_Start(requests + (round + rank) % 2);
    }
    MPI_Waitall(2, requests, statuses);
    MPI_Request_free(requests), MPI_Request_free(requests + 1);

    /* A request that was never needed is cleaned up like the others. */
    MPI_Send_init(out, 2, MPI_INT, other, 1, WORLD, requests);
    MPI_Wait(requests, IGNORE);
    MPI_Request_free(requests);
}

/* The processor cannot read this memory, just as it cannot read a GPU's. */
PROGRAM(posts_unreadable_memory_with_signals_blocked, 2) {
    void *unreadable = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigset_t signals;
    sigfillset(&signals);
    for (int round = 0; round < 2; round++) {
        MPI_Irecv(unreadable, 4, MPI_INT, other, 9, WORLD, requests);
        MPI_Cancel(requests);
        MPI_Wait(requests, IGNORE);
        sigprocmask(round ? SIG_UNBLOCK : SIG_BLOCK, &signals, NULL);
    }
    munmap(unreadable, 4096);
}

PROGRAM(fills_the_attached_buffer_again, 2) {
    static char buffer[4 * sizeof(int) + MPI_BSEND_OVERHEAD];
    void *attached;
    MPI_Bsend(out, 4, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Buffer_attach(buffer, sizeof buffer);
    for (int round = 0; round < 3; round++) {
        MPI_Bsend(out, 4, MPI_INT, other, 0, WORLD);
        receive(4);
        MPI_Barrier(WORLD);
    }
    MPI_Buffer_detach(&attached, &got);
}

PROGRAM(blocks_of_every_size, 2) {
    MPI_Datatype column = column_of(2, 2);
    for (int round = 0; round < 40; round++) {
        int counts[] = {round % 3, 2}, places[] = {2, 0}, twos[] = {2, 2};
        MPI_Gatherv(rank ? out : MPI_IN_PLACE, 1, column, in, counts, places, MPI_INT, 0, WORLD);
        MPI_Scatterv(out, counts, (int[]){0, 0}, MPI_INT, in, counts[rank], MPI_INT, 1, WORLD);
        MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, counts, places, MPI_INT, WORLD);
        MPI_Alltoallv(in, twos, (int[]){0, 4}, MPI_INT, in + 2, twos, (int[]){0, 4}, MPI_INT, WORLD);
        MPI_Reduce_scatter(out, in, counts, MPI_INT, MPI_SUM, WORLD);
        MPI_Bcast(in, rank ? 2 : 1, rank ? MPI_INT : column, round % 2, WORLD);
    }
    MPI_Type_free(&column);
}

/* This one comes last, since the watch loses track of a rank that frees a receive. */
PROGRAM(learns_of_completion_otherwise, 2) {
    int *buffer = calloc(4, sizeof *buffer);
    MPI_Irecv(buffer, 4, MPI_INT, other, 0, WORLD, requests);
    MPI_Isend(out, 4, MPI_INT, other, 0, WORLD, requests + 1);
    MPI_Request_free(requests + 1);
    for (got = 0; !got;)
        MPI_Request_get_status(requests[0], &got, IGNORE);
    buffer[0]++;
    MPI_Request_free(requests);
    MPI_Barrier(WORLD);
    out[0]++;

    MPI_Irecv(buffer, 4, MPI_INT, other, 1, WORLD, requests);
    MPI_Cancel(requests);
    MPI_Request_free(requests);
    free(buffer);
}
