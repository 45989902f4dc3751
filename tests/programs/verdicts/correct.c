/* Each of these looks, for a while, like a deadlock or a mistake. */
#include "suite.h"
#include <pthread.h>

static void send_late(int to, int tag, MPI_Comm communicator) {
    dawdle();
    MPI_Send(&one, 1, MPI_INT, to, tag, communicator);
}

static void receive(int from, int tag) { MPI_Recv(&got, 1, MPI_INT, from, tag, WORLD, IGNORE); }

/* The last rank sends late, and the others pass that on. */
static void relay(void) {
    if (rank == size - 1)
        dawdle();
    else
        receive(next, 99);
    if (rank > 0)
        MPI_Send(&one, 1, MPI_INT, previous, 99, WORLD);
}

PROGRAM(chain_behind_a_slow_rank, 4) { relay(); }

PROGRAM(slow_receiver, 2) {
    if (rank == 0)
        MPI_Ssend(out, LARGE, MPI_INT, 1, 0, WORLD);
    else
        dawdle(), MPI_Recv(in, LARGE, MPI_INT, 0, 0, WORLD, IGNORE);
}

PROGRAM(late_to_a_barrier, 3) {
    if (rank == 1)
        dawdle();
    MPI_Barrier(WORLD);
}

PROGRAM(others_wait_in_finalize, 3) {
    if (rank == 0)
        receive(1, 0);
    if (rank == 1)
        send_late(0, 0, WORLD);
}

PROGRAM(any_source_with_one_sender_left, 4) {
    if (rank == 0)
        receive(MPI_ANY_SOURCE, MPI_ANY_TAG), MPI_Send(&one, 1, MPI_INT, 1, 0, WORLD);
    if (rank == 1)
        receive(0, 0);
    if (rank == 3)
        send_late(0, 4, WORLD);
}

PROGRAM(any_of_two_with_one_in_a_cycle, 3) {
    if (rank == 0) {
        MPI_Irecv(in, 1, MPI_INT, 1, 0, WORLD, requests);
        MPI_Irecv(in + 1, 1, MPI_INT, 2, 0, WORLD, requests + 1);
        MPI_Waitany(2, requests, &got, IGNORE);
        MPI_Send(&one, 1, MPI_INT, 1, 0, WORLD);
        MPI_Waitall(2, requests, statuses);
    }
    if (rank == 1)
        receive(0, 0), MPI_Send(&one, 1, MPI_INT, 0, 0, WORLD);
    if (rank == 2)
        send_late(0, 0, WORLD);
}

PROGRAM(some_with_null_requests, 2) {
    int done[3];
    requests[0] = requests[2] = MPI_REQUEST_NULL;
    MPI_Irecv(in, 1, MPI_INT, other, 0, WORLD, requests + 1);
    if (rank == 1)
        dawdle();
    MPI_Send(&one, 1, MPI_INT, other, 0, WORLD);
    do
        MPI_Waitsome(3, requests, &got, done, statuses);
    while (got != MPI_UNDEFINED);
}

PROGRAM(synchronous_send_to_an_early_receive, 3) {
    MPI_Irecv(in, LARGE, MPI_INT, previous, 0, WORLD, requests);
    MPI_Ssend(out, LARGE, MPI_INT, next, 0, WORLD);
    relay();
    MPI_Wait(requests, IGNORE);
}

PROGRAM(tags_received_in_another_order, 3) {
    for (int tag = 0; tag < 3; tag++)
        MPI_Isend(&one, 1, MPI_INT, next, tag, WORLD, requests + tag);
    relay();
    for (int tag = 2; tag >= 0; tag--)
        receive(previous, tag);
    MPI_Waitall(3, requests, statuses);
}

PROGRAM(both_send_much_with_a_buffer, 2) {
    static char buffer[sizeof out + MPI_BSEND_OVERHEAD];
    void *attached;
    MPI_Buffer_attach(buffer, sizeof buffer);
    MPI_Bsend(out, LARGE, MPI_INT, other, 0, WORLD);
    relay();
    MPI_Recv(in, LARGE, MPI_INT, other, 0, WORLD, IGNORE);
    MPI_Buffer_detach(&attached, &got);
}

PROGRAM(ready_send, 2) {
    MPI_Irecv(in, 1, MPI_INT, other, 0, WORLD, requests);
    relay();
    MPI_Barrier(WORLD);
    MPI_Rsend(&one, 1, MPI_INT, other, 0, WORLD);
    MPI_Wait(requests, IGNORE);
}

PROGRAM(shift_off_the_edges, 3) {
    if (rank == 1)
        dawdle();
    MPI_Sendrecv_replace(in, LARGE, MPI_INT, next ? next : MPI_PROC_NULL, 0, rank ? previous : MPI_PROC_NULL, 0, WORLD, IGNORE);
    MPI_Recv(in, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, IGNORE);
    MPI_Isend(in, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, requests);
    MPI_Wait(requests, IGNORE);
}

PROGRAM(sends_to_itself, 2) {
    MPI_Issend(out, LARGE, MPI_INT, 0, 0, MPI_COMM_SELF, requests);
    relay();
    MPI_Recv(in, LARGE, MPI_INT, 0, 0, MPI_COMM_SELF, IGNORE);
    MPI_Wait(requests, IGNORE);
}

PROGRAM(polls_and_gives_up, 2) {
    if (rank == 1) {
        receive(0, 0);
        return;
    }
    for (double end = MPI_Wtime() + 1.3; MPI_Wtime() < end;)
        MPI_Iprobe(1, 0, WORLD, &got, IGNORE);
    MPI_Send(&one, 1, MPI_INT, 1, 0, WORLD);
}

PROGRAM(both_test_and_then_cancel, 2) {
    MPI_Irecv(in, 1, MPI_INT, other, 0, WORLD, requests);
    for (double end = MPI_Wtime() + 1.3; MPI_Wtime() < end;)
        MPI_Test(requests, &got, IGNORE);
    MPI_Cancel(requests);
    MPI_Wait(requests, IGNORE);
}

PROGRAM(completed_by_every_kind_of_test, 2) {
    int done[1];
    for (int tag = 0; tag < 4; tag++) {
        MPI_Irecv(in, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, requests);
        MPI_Send(&one, 1, MPI_INT, other, tag, WORLD);
        for (got = 0; !got;)
            tag == 0   ? MPI_Test(requests, &got, IGNORE)
            : tag == 1 ? MPI_Testall(1, requests, &got, statuses)
            : tag == 2 ? MPI_Testany(1, requests, done, &got, IGNORE)
                       : MPI_Testsome(1, requests, &got, done, statuses);
    }
}

PROGRAM(send_request_freed, 2) {
    MPI_Isend(&one, 1, MPI_INT, other, 0, WORLD, requests);
    MPI_Request_free(requests);
    relay();
    receive(other, 0);
    MPI_Barrier(WORLD);
}

PROGRAM(requests_copied_about, 2) {
    MPI_Request all[40];
    for (int at = 0; at < 40; at++) {
        at % 2 ? MPI_Isend(&one, 1, MPI_INT, other, 0, WORLD, requests) : MPI_Irecv(in + at, 1, MPI_INT, other, 0, WORLD, requests);
        all[39 - at] = *requests;
    }
    relay();
    MPI_Waitall(40, all, malloc(40 * sizeof(MPI_Status)));
}

PROGRAM(persistent_and_never_freed, 3) {
    MPI_Recv_init(in, 1, MPI_INT, previous, 0, WORLD, requests);
    MPI_Ssend_init(out, 1, MPI_INT, next, 0, WORLD, requests + 1);
    MPI_Recv_init(in, 1, MPI_INT, next, 1, WORLD, requests + 2);
    for (int round = 0; round < 3; round++) {
        if (rank == 1 && round == 1)
            dawdle();
        MPI_Startall(2, requests);
        MPI_Waitall(3, requests, statuses);
    }
}

PROGRAM(matched_probe_received_late, 2) {
    MPI_Message message;
    if (rank == 0) {
        MPI_Ssend(out, LARGE, MPI_INT, 1, 0, WORLD);
        return;
    }
    MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &message, IGNORE);
    dawdle();
    MPI_Imrecv(in, LARGE, MPI_INT, &message, requests);
    MPI_Wait(requests, IGNORE);
}

static void *send_from_thread(void *nothing) {
    send_late(other, 0, WORLD);
    return nothing;
}

PROGRAM(another_thread_sends, 2) {
    pthread_t thread;
    pthread_create(&thread, NULL, send_from_thread, NULL);
    receive(other, 0);
    pthread_join(thread, NULL);
}

static void *sum_on_part(void *nothing) {
    if (rank == 0)
        dawdle();
    MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, part);
    return nothing;
}

PROGRAM(threads_in_two_collectives, 2) {
    pthread_t thread;
    MPI_Comm_dup(WORLD, &part);
    pthread_create(&thread, NULL, sum_on_part, NULL);
    if (rank == 1)
        dawdle();
    MPI_Barrier(WORLD);
    pthread_join(thread, NULL);
}

static void add_slowly(void *from, void *to, int *count, MPI_Datatype *type) {
    (void)count, (void)type;
    for (double end = MPI_Wtime() + 1.3; MPI_Wtime() < end;)
        *(int *)to |= *(int *)from;
}

PROGRAM(all_in_a_slow_reduction, 2) {
    MPI_Op operation;
    MPI_Op_create(add_slowly, 1, &operation);
    MPI_Allreduce(&one, &got, 1, MPI_INT, operation, WORLD);
}

PROGRAM(some_leave_a_slow_reduction_early, 3) {
    MPI_Op operation;
    MPI_Op_create(add_slowly, 1, &operation);
    MPI_Reduce(&one, &got, 1, MPI_INT, operation, 0, WORLD);
    MPI_Bcast(&got, 1, MPI_INT, 0, WORLD);
}

PROGRAM(root_runs_ahead, 3) {
    if (rank == 2)
        dawdle();
    for (int round = 0; round < 40; round++)
        MPI_Bcast(&one, 1, MPI_INT, 0, WORLD);
}

PROGRAM(halves_go_their_own_ways, 4) {
    MPI_Comm_split(WORLD, rank % 2, -rank, &part);
    if (rank == 0)
        dawdle();
    for (int round = 0; round < 3 + rank % 2; round++)
        rank % 2 ? MPI_Bcast(in, 1, MPI_INT, 1, part) : MPI_Allreduce(out, in, 2, MPI_INT, MPI_MAX, part);
    MPI_Comm_free(&part);
    MPI_Barrier(WORLD);
}

PROGRAM(some_are_left_out, 3) {
    MPI_Group all, pair;
    MPI_Comm_split(WORLD, rank ? 0 : MPI_UNDEFINED, 0, &part);
    MPI_Comm_group(WORLD, &all);
    MPI_Group_incl(all, 2, (int[]){2, 0}, &pair);
    if (rank != 1) {
        MPI_Comm_create_group(WORLD, pair, 0, &part);
        rank ? send_late(1, 0, part) : (void)MPI_Recv(&got, 1, MPI_INT, 0, 0, part, IGNORE);
    }
    MPI_Barrier(WORLD);
}

PROGRAM(very_many_communicators, 2) {
    for (int round = 0; round < 300; round++) {
        MPI_Comm_dup(WORLD, &part);
        MPI_Sendrecv(&one, 1, MPI_INT, other, 0, &got, 1, MPI_INT, other, 0, part, IGNORE);
        MPI_Comm_free(&part);
    }
    relay();
}

PROGRAM(very_many_tags, 3) {
    for (int tag = 0; tag < 5000; tag++)
        MPI_Sendrecv(&one, 1, MPI_INT, next, tag, &got, 1, MPI_INT, previous, tag, WORLD, IGNORE);
    MPI_Isend(&one, 1, MPI_INT, next, 0, WORLD, requests);
    relay();
    receive(previous, 0);
    MPI_Wait(requests, IGNORE);
}

PROGRAM(roots_of_an_intercommunicator, 3) {
    MPI_Comm across;
    MPI_Comm_split(WORLD, rank == 2, 0, &part);
    MPI_Intercomm_create(part, 0, WORLD, rank == 2 ? 0 : 2, 5, &across);
    if (rank == 0)
        dawdle();
    MPI_Bcast(&one, 1, MPI_INT, rank == 0 ? MPI_ROOT : rank == 1 ? MPI_PROC_NULL : 0, across);
    MPI_Intercomm_merge(across, rank == 2, &part);
    MPI_Barrier(part);
}

PROGRAM(nonblocking_collectives_completed_in_another_order, 3) {
    MPI_Comm_dup(WORLD, &part);
    if (rank == 2)
        dawdle();
    MPI_Ibarrier(rank ? WORLD : part, requests);
    MPI_Ibarrier(rank ? part : WORLD, requests + 1);
    MPI_Iallreduce(&one, &got, 1, MPI_INT, MPI_SUM, WORLD, requests + 2);
    for (int at = 0; at < 3; at++)
        MPI_Wait(requests + (at + rank) % 3, IGNORE);
}

PROGRAM(receives_inside_a_nonblocking_barrier, 3) {
    MPI_Ibarrier(WORLD, requests);
    relay();
    MPI_Wait(requests, IGNORE);
}

PROGRAM(neighbours_only, 4) {
    MPI_Cart_create(WORLD, 1, &size, (int[]){0}, 0, &part);
    if (rank == 3)
        dawdle();
    MPI_Neighbor_allgather(&one, 1, MPI_INT, in, 1, MPI_INT, part);
    MPI_Barrier(WORLD);
}

PROGRAM(arguments_that_are_ignored, 3) {
    int counts[] = {0, 1, 2}, places[] = {0, 0, 1};
    MPI_Gather(rank ? out : MPI_IN_PLACE, rank ? 2 : 77, rank ? MPI_INT : MPI_CHAR, in, rank ? -5 : 2,
               rank ? MPI_DATATYPE_NULL : MPI_INT, 0, WORLD);
    MPI_Scatter(rank ? NULL : out, rank ? 9 : 1, rank ? MPI_DOUBLE : MPI_INT, in, 1, MPI_INT, 0, WORLD);
    MPI_Gatherv(out, rank, rank ? MPI_INT : MPI_FLOAT, in, rank ? NULL : counts, rank ? NULL : places, MPI_INT, 0, WORLD);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 1, MPI_INT, WORLD);
    MPI_Bcast(in, 0, rank ? MPI_FLOAT : MPI_INT, 0, WORLD);
}

PROGRAM(one_signature_in_other_types, 2) {
    MPI_Datatype column, pair, pairs;
    MPI_Type_vector(4, 1, 8, MPI_INT, &column);
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){MPI_INT, MPI_DOUBLE}, &pair);
    MPI_Type_contiguous(3, pair, &pairs);
    MPI_Type_commit(&column), MPI_Type_commit(&pair), MPI_Type_commit(&pairs);
    MPI_Sendrecv(out, 1, column, other, 0, in, 9, MPI_INT, other, 0, WORLD, IGNORE);
    MPI_Sendrecv(out, 3, pair, other, 0, in, 1, pairs, other, 0, WORLD, IGNORE);
    MPI_Sendrecv(out, 1, MPI_INT, other, 0, in, 1, pair, other, 0, WORLD, IGNORE);
    MPI_Sendrecv(out, 2, MPI_INT, other, 0, in, 1, MPI_2INT, other, 0, WORLD, IGNORE);
    MPI_Sendrecv(out, 0, MPI_CHAR, other, 0, (double[5]){0}, 5, MPI_DOUBLE, other, 0, WORLD, IGNORE);
    MPI_Bcast(in, rank ? 4 : 1, rank ? MPI_INT : column, 0, WORLD);
}

PROGRAM(packed_on_one_side, 2) {
    int length = 0;
    MPI_Pack(&one, 1, MPI_INT, out, 64, &length, WORLD);
    MPI_Sendrecv(out, length, MPI_PACKED, other, 0, in, 1, MPI_INT, other, 0, WORLD, IGNORE);
    MPI_Sendrecv(&one, 1, MPI_INT, other, 0, in, 64, MPI_PACKED, other, 0, WORLD, IGNORE);
}

PROGRAM(types_take_turns_on_one_tag, 2) {
    double reals[2] = {0};
    for (int round = 0; round < 5; round++) {
        MPI_Irecv(in, 1, MPI_INT, other, 0, WORLD, requests);
        MPI_Irecv(reals, 1, MPI_DOUBLE, other, 0, WORLD, requests + 1);
        MPI_Send(out, 1, MPI_INT, other, 0, WORLD);
        MPI_Send(reals + 1, 1, MPI_DOUBLE, other, 0, WORLD);
        MPI_Wait(requests + 1, IGNORE);
        MPI_Wait(requests, IGNORE);
    }
}

PROGRAM(a_type_is_freed_and_its_handle_reused, 2) {
    for (int round = 0; round < 4; round++) {
        MPI_Datatype row, basic = round % 2 ? MPI_INT : MPI_DOUBLE;
        MPI_Type_contiguous(2, basic, &row);
        MPI_Type_commit(&row);
        MPI_Sendrecv(untyped, 1, row, other, 0, untyped + 32, 2, basic, other, 0, WORLD, IGNORE);
        MPI_Type_free(&row);
    }
}

PROGRAM(an_error_is_returned_and_handled, 2) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (MPI_Send(&one, 1, MPI_INT, other, -7, WORLD) == MPI_SUCCESS)
        abort();
    relay();
}

PROGRAM(waits_at_a_fence, 2) {
    MPI_Win window;
    int *memory;
    MPI_Win_allocate(sizeof *memory, sizeof *memory, MPI_INFO_NULL, WORLD, &memory, &window);
    MPI_Win_fence(0, window);
    if (rank == 1)
        dawdle();
    MPI_Put(&one, 1, MPI_INT, other, 0, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

static int send_on_deletion(MPI_Comm communicator, int key, void *value, void *extra) {
    (void)communicator, (void)key, (void)value, (void)extra;
    send_late(0, 0, WORLD);
    return MPI_SUCCESS;
}

PROGRAM(sends_from_inside_finalize, 2) {
    if (rank == 0) {
        receive(1, 0);
        return;
    }
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, send_on_deletion, &got, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, got, NULL);
}

static int query_nothing(void *state, MPI_Status *status) {
    (void)state;
    MPI_Status_set_cancelled(status, 0);
    return MPI_Status_set_elements(status, MPI_BYTE, 0);
}

static int free_nothing(void *state) { return state != NULL; }
static int cancel_nothing(void *state, int is_complete) { return state && is_complete; }

static void *complete_late(void *request) {
    dawdle();
    MPI_Grequest_complete(*(MPI_Request *)request);
    return NULL;
}

PROGRAM(a_thread_completes_a_request_of_its_own, 2) {
    pthread_t thread;
    MPI_Grequest_start(query_nothing, free_nothing, cancel_nothing, NULL, requests);
    requests[1] = requests[0];
    pthread_create(&thread, NULL, complete_late, requests + 1);
    MPI_Wait(requests, IGNORE);
    pthread_join(thread, NULL);
}

PROGRAM(leaders_of_every_division, 4) {
    for (int sides = 1; sides < 8; sides++) {
        MPI_Comm across;
        int side = sides >> rank & 1, other_leader = __builtin_ctz(side ? ~sides : sides);
        MPI_Comm_split(WORLD, side, rank, &part);
        MPI_Intercomm_create(part, 0, WORLD, other_leader, sides, &across);
        MPI_Comm_rank(across, &got);
        if (got == 0 && side)
            sides == 5 ? send_late(0, 0, across) : (void)MPI_Send(&one, 1, MPI_INT, 0, 0, across);
        else if (got == 0)
            MPI_Recv(in, 1, MPI_INT, 0, 0, across, IGNORE);
        MPI_Comm_free(&across), MPI_Comm_free(&part);
    }
}
