#include "suite.h"

PROGRAM(both_receive_first, 2, "deadlock", "Each receives before it sends") {
    MPI_Recv(&got, 1, MPI_INT, other, 8, WORLD, IGNORE); /* here */
    MPI_Send(&one, 1, MPI_INT, other, 8, WORLD);
}

PROGRAM(both_send_much_first, 2, "deadlock", "Each sends before it receives") {
    MPI_Send(out, LARGE, MPI_INT, other, 0, WORLD); /* here */
    MPI_Recv(in, LARGE, MPI_INT, other, 0, WORLD, IGNORE);
}

PROGRAM(synchronous_ring, 4, "deadlock", "Ranks 0-3 wait in MPI_Ssend, each for the next rank") {
    MPI_Ssend(&one, 1, MPI_INT, next, 0, WORLD); /* here */
    MPI_Recv(&got, 1, MPI_INT, previous, 0, WORLD, IGNORE);
}

PROGRAM(other_tag, 2, "deadlock", "A message with tag 7 is waiting") {
    MPI_Send(&one, 1, MPI_INT, other, 7, WORLD);
    MPI_Recv(&got, 1, MPI_INT, other, 8, WORLD, IGNORE); /* here */
}

PROGRAM(other_communicator, 2, "deadlock", "on another communicator") {
    MPI_Comm_dup(WORLD, &part);
    MPI_Send(&one, 1, MPI_INT, other, 0, part);
    MPI_Recv(&got, 1, MPI_INT, other, 0, WORLD, IGNORE); /* here */
}

PROGRAM(other_neighbour, 3, "deadlock", "asks for one from rank") {
    MPI_Send(&one, 1, MPI_INT, next, 0, WORLD);
    MPI_Recv(&got, 1, MPI_INT, next, 0, WORLD, IGNORE); /* here */
}

PROGRAM(sender_has_finished, 2, "deadlock", "Rank 1 finished without sending anything to rank 0") {
    if (rank == 0)
        MPI_Recv(&got, 1, MPI_INT, 1, 0, WORLD, IGNORE); /* here */
}

PROGRAM(receiver_has_finished, 2, "deadlock", "Rank 1 finished without receiving") {
    if (rank == 0)
        MPI_Send(out, LARGE, MPI_INT, 1, 0, WORLD); /* here */
}

PROGRAM(one_message_too_few, 2, "deadlock", "after sending 999 messages") {
    for (int round = rank; round < 1000; round++)
        if (rank == 0)
            MPI_Recv(&got, 1, MPI_INT, 1, 0, WORLD, IGNORE); /* here */
        else
            MPI_Send(&one, 1, MPI_INT, 0, 0, WORLD);
}

PROGRAM(master_counts_itself, 3, "deadlock", "for any rank") {
    if (rank > 0)
        MPI_Send(&one, 1, MPI_INT, 0, rank, WORLD);
    for (int worker = 0; rank == 0 && worker < size; worker++)
        MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, IGNORE); /* here */
}

PROGRAM(receives_from_itself, 2, "deadlock", "Rank 0 waits in MPI_Recv for rank 0") {
    MPI_Recv(&got, 1, MPI_INT, rank, 0, WORLD, IGNORE); /* here */
}

PROGRAM(both_probe, 2, "deadlock", "waits in MPI_Probe for rank 1 (tag 2)") {
    MPI_Probe(other, 2, WORLD, IGNORE); /* here */
}

PROGRAM(exchange_with_wrong_tags, 2, "deadlock", "MPI_Sendrecv") {
    MPI_Sendrecv(&one, 1, MPI_INT, other, rank, &got, 1, MPI_INT, other, rank, WORLD, IGNORE); /* here */
}

PROGRAM(waits_before_sending, 2, "deadlock", "on the MPI_Irecv at") {
    MPI_Irecv(&got, 1, MPI_INT, other, 0, WORLD, requests);
    MPI_Wait(requests, IGNORE); /* here */
    MPI_Send(&one, 1, MPI_INT, other, 0, WORLD);
}

PROGRAM(one_of_all_never_comes, 2, "deadlock", "MPI_Waitall for rank 1 (tag 2)") {
    MPI_Irecv(in, 1, MPI_INT, other, 1, WORLD, requests);
    MPI_Irecv(in + 1, 1, MPI_INT, other, 2, WORLD, requests + 1);
    MPI_Isend(&one, 1, MPI_INT, other, 1, WORLD, requests + 2);
    MPI_Waitall(3, requests, statuses); /* here */
}

PROGRAM(none_of_any_comes, 3, "deadlock", "MPI_Waitany") {
    MPI_Irecv(in, 1, MPI_INT, next, 0, WORLD, requests);
    MPI_Irecv(in + 1, 1, MPI_INT, previous, 0, WORLD, requests + 1);
    MPI_Waitany(2, requests, &got, IGNORE); /* here */
}

PROGRAM(persistent_send_never_started, 2, "deadlock", "on the MPI_Recv_init") {
    MPI_Recv_init(&got, 1, MPI_INT, other, 0, WORLD, requests);
    MPI_Send_init(&one, 1, MPI_INT, other, 0, WORLD, requests + 1);
    MPI_Start(requests);
    MPI_Waitall(2, requests, statuses); /* here */
}

PROGRAM(earlier_receive_takes_the_message, 2, "deadlock", "MPI_Recv") {
    MPI_Irecv(in, 1, MPI_INT, other, MPI_ANY_TAG, WORLD, requests);
    MPI_Send(&one, 1, MPI_INT, other, 0, WORLD);
    MPI_Recv(&got, 1, MPI_INT, other, 0, WORLD, IGNORE); /* here */
}

PROGRAM(barrier_skipped, 3, "deadlock", "Rank 2 skipped MPI_Barrier") {
    if (rank < 2)
        MPI_Barrier(WORLD); /* here */
}

PROGRAM(barrier_between_send_and_receive, 2, "deadlock", "Rank 0 has not reached MPI_Barrier") {
    if (rank == 0)
        MPI_Recv(&got, 1, MPI_INT, 1, 0, WORLD, IGNORE); /* here */
    MPI_Barrier(WORLD); /* here */
}

PROGRAM(large_send_before_a_barrier, 2, "deadlock", "receive the message before that call") {
    if (rank == 0)
        MPI_Send(out, LARGE, MPI_INT, 1, 0, WORLD); /* here */
    MPI_Barrier(WORLD); /* here */
}

PROGRAM(broadcast_taken_for_a_send, 2, "deadlock", "MPI_Bcast") {
    if (rank == 0)
        MPI_Bcast(out, LARGE, MPI_INT, 0, WORLD); /* here */
    else
        MPI_Recv(in, LARGE, MPI_INT, 0, 0, WORLD, IGNORE); /* here */
}

PROGRAM(only_the_root_reduces, 3, "deadlock", "skipped MPI_Reduce") {
    if (rank == 0)
        MPI_Reduce(&one, &got, 1, MPI_INT, MPI_SUM, 0, WORLD); /* here */
}

PROGRAM(each_names_the_other_as_root, 2, "deadlock", "All ranks must name the same root") {
    MPI_Bcast(&got, 1, MPI_INT, other, WORLD); /* here */
}

PROGRAM(collectives_in_another_order, 2, "deadlock", "in the same order") {
    if (rank == 0)
        MPI_Barrier(WORLD); /* here */
    MPI_Bcast(&got, 1, MPI_INT, 0, WORLD); /* here */
}

PROGRAM(one_round_too_many, 3, "deadlock", "skipped MPI_Allreduce") {
    for (int round = 0; round < 100 + (rank == 1); round++)
        MPI_Allreduce(&one, &got, 1, MPI_INT, MPI_SUM, WORLD); /* here */
}

PROGRAM(communicators_in_another_order, 2, "deadlock", "but rank 1 called it on the communicator from the MPI_Comm_dup at") {
    MPI_Comm_dup(WORLD, &part);
    MPI_Barrier(rank ? part : WORLD); /* here */
    MPI_Barrier(rank ? WORLD : part);
}

PROGRAM(split_by_some, 3, "deadlock", "skipped MPI_Comm_split") {
    if (rank > 0)
        MPI_Comm_split(WORLD, 0, rank, &part); /* here */
}

PROGRAM(nonblocking_barrier_skipped, 2, "deadlock", "skipped MPI_Ibarrier") {
    if (rank == 0) {
        MPI_Ibarrier(WORLD, requests);
        MPI_Wait(requests, IGNORE); /* here */
    }
}

PROGRAM(half_hangs_while_half_computes, 4, "deadlock", "Rank 1 waits in MPI_Recv for rank 3") {
    MPI_Comm_split(WORLD, rank % 2, -rank, &part);
    MPI_Comm_rank(part, &got);
    if (rank % 2)
        MPI_Recv(in, 1, MPI_INT, 1 - got, 0, part, IGNORE); /* here */
    sleep(300);
}

PROGRAM(across_an_intercommunicator, 2, "deadlock", "Rank 0 waits in MPI_Recv for rank 1") {
    MPI_Intercomm_create(MPI_COMM_SELF, 0, WORLD, other, 5, &part);
    MPI_Recv(&got, 1, MPI_INT, 0, 0, part, IGNORE); /* here */
}

PROGRAM(on_a_grid, 4, "deadlock", "MPI_Recv") {
    MPI_Cart_create(WORLD, 2, (int[]){2, 2}, (int[]){1, 1}, 0, &part);
    MPI_Cart_shift(part, 0, 1, &previous, &next);
    MPI_Recv(&got, 1, MPI_INT, previous, 0, part, IGNORE); /* here */
}

PROGRAM(after_very_many_tags, 2, "deadlock", "(tag 1)") {
    for (int tag = 0; tag < 6000; tag++)
        MPI_Sendrecv(&one, 1, MPI_INT, other, tag, &got, 1, MPI_INT, other, tag, WORLD, IGNORE);
    MPI_Recv(&got, 1, MPI_INT, other, 1, WORLD, IGNORE); /* here */
}

PROGRAM(threads_asked_for_and_not_used, 2, "deadlock", "MPI_Recv") {
    MPI_Recv(&got, 1, MPI_INT, other, 0, WORLD, IGNORE); /* here */
}
