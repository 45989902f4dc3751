#include "suite.h"

PROGRAM(never_received, 2, "unreceived_message", "Rank 0 sent a message to rank 1 (tag 3)") {
    if (rank == 0)
        MPI_Send(&one, 1, MPI_INT, 1, 3, WORLD); /* here */
    MPI_Barrier(WORLD);
}

PROGRAM(last_of_many_never_received, 3, "unreceived_message", "Ranks 0-2 sent 3 messages") {
    for (int round = 0; round < 50; round++) {
        MPI_Send(&one, 1, MPI_INT, next, 0, WORLD); /* here */
        if (round > 0)
            MPI_Recv(&got, 1, MPI_INT, previous, 0, WORLD, IGNORE);
    }
    MPI_Barrier(WORLD);
}

PROGRAM(probed_and_left, 2, "unreceived_message", "never received") {
    MPI_Send(&one, 1, MPI_INT, other, 0, WORLD); /* here */
    MPI_Probe(other, 0, WORLD, IGNORE);
}

PROGRAM(send_never_completed, 2, "unfinished_request", "from MPI_Isend") {
    MPI_Isend(&one, 1, MPI_INT, other, 0, WORLD, requests); /* here */
    MPI_Recv(&got, 1, MPI_INT, other, 0, WORLD, IGNORE);
    MPI_Barrier(WORLD);
}

PROGRAM(receive_never_completed, 2, "unfinished_request", "from MPI_Irecv") {
    MPI_Irecv(&got, 1, MPI_INT, other, 0, WORLD, requests); /* here */
    MPI_Send(&one, 1, MPI_INT, other, 0, WORLD);
    MPI_Barrier(WORLD);
}

PROGRAM(request_overwritten, 2, "unfinished_request", "never completed 4 requests") {
    for (int round = 0; round < 3; round++)
        MPI_Irecv(in + round, 1, MPI_INT, other, 0, WORLD, requests); /* here */
    for (int round = 0; round < 3; round++)
        MPI_Send(&one, 1, MPI_INT, other, 0, WORLD);
    MPI_Wait(requests, IGNORE);
}

PROGRAM(started_and_left, 2, "unfinished_request", "MPI_Send_init") {
    MPI_Send_init(&one, 1, MPI_INT, other, 0, WORLD, requests); /* here */
    MPI_Start(requests);
    MPI_Recv(&got, 1, MPI_INT, other, 0, WORLD, IGNORE);
    MPI_Barrier(WORLD);
}

PROGRAM(each_is_its_own_root, 2, "collective_mismatch", "All ranks must name the same root") {
    MPI_Bcast(&one, 1, MPI_INT, rank, WORLD); /* here */
}

PROGRAM(operations_differ, 3, "collective_mismatch", "rank 2 called MPI_Allreduce with MPI_MAX") {
    MPI_Allreduce(&one, &got, 1, MPI_INT, rank < 2 ? MPI_SUM : MPI_MAX, WORLD); /* here */
}

PROGRAM(operations_differ_late, 2, "collective_mismatch", "MPI_MIN") {
    for (int round = 0; round < 200; round++)
        MPI_Barrier(WORLD);
    MPI_Reduce(&one, &got, 1, MPI_INT, rank ? MPI_MIN : MPI_SUM, 0, WORLD); /* here */
    for (int round = 0; round < 200; round++)
        MPI_Barrier(WORLD);
}

PROGRAM(order_differs_and_is_buffered, 2, "collective_mismatch", "in the same order") {
    if (rank == 0)
        MPI_Bcast(&one, 1, MPI_INT, 0, WORLD); /* here */
    MPI_Reduce(&one, &got, 1, MPI_INT, MPI_SUM, 0, WORLD); /* here */
    if (rank == 1)
        MPI_Bcast(&one, 1, MPI_INT, 0, WORLD);
}

PROGRAM(only_the_root_broadcasts, 2, "collective_mismatch", "which rank 1 skipped") {
    if (rank == 0)
        MPI_Bcast(&one, 1, MPI_INT, 0, WORLD); /* here */
    else
        dawdle();
}

PROGRAM(broadcast_types_differ, 2, "collective_mismatch", "MPI_FLOAT") {
    MPI_Bcast(untyped, 1, rank ? MPI_FLOAT : MPI_INT, 0, WORLD); /* here */
}

PROGRAM(gathers_the_whole_count_from_each, 2, "collective_mismatch", "one rank's part") {
    MPI_Gather(out, 2, MPI_INT, in, 2 * size, MPI_INT, 0, WORLD); /* here */
}

PROGRAM(received_as_another_type, 2, "type_mismatch", "Rank 0 sent MPI_INT (tag 0)") {
    if (rank == 0)
        MPI_Send(out, 2, MPI_INT, 1, 0, WORLD); /* here */
    else
        MPI_Recv(untyped, 1, MPI_DOUBLE, 0, 0, WORLD, IGNORE); /* here */
}

PROGRAM(two_types_received_in_another_order, 2, "type_mismatch", "received it as") {
    for (int turn = 0; turn < 2; turn++)
        if (rank == 0)
            MPI_Send(untyped, 1, turn ? MPI_FLOAT : MPI_INT, 1, 0, WORLD); /* here */
        else
            MPI_Recv(untyped, 1, turn ? MPI_INT : MPI_FLOAT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, IGNORE); /* here */
}

PROGRAM(fields_in_another_order, 2, "type_mismatch", "{MPI_INT, MPI_DOUBLE}") {
    MPI_Datatype pair, fields[] = {MPI_INT, MPI_DOUBLE, MPI_INT};
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, fields + rank, &pair);
    MPI_Type_commit(&pair);
    if (rank == 0)
        MPI_Send(out, 3, pair, 1, 0, WORLD); /* here */
    else
        MPI_Irecv(in, 3, pair, 0, 0, WORLD, requests), MPI_Wait(requests, IGNORE); /* here */
}

PROGRAM(too_long, 2, "truncation", "Rank 0 sent 4 MPI_INT (tag 0)") {
    if (rank == 0)
        MPI_Send(out, 4, MPI_INT, 1, 0, WORLD); /* here */
    else
        MPI_Recv(in, 2, MPI_INT, 0, 0, WORLD, IGNORE); /* here */
}

PROGRAM(too_long_for_a_request, 2, "truncation", "room for only 2 MPI_INT in MPI_Irecv") {
    if (rank == 0)
        MPI_Send(out, 4, MPI_INT, 1, 0, WORLD); /* here */
    else
        MPI_Irecv(in, 2, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, requests), MPI_Wait(requests, IGNORE); /* here */
}

PROGRAM(too_long_for_one_of_all, 2, "truncation", "room for only 2 MPI_INT in MPI_Irecv") {
    if (rank == 0)
        MPI_Send(out, 4, MPI_INT, 1, 0, WORLD); /* here */
    else
        MPI_Irecv(in, 2, MPI_INT, 0, 0, WORLD, requests), MPI_Waitall(1, requests, statuses); /* here */
}

PROGRAM(first_of_two_sends_is_lost, 2, "unfinished_request", "from MPI_Isend") {
    MPI_Isend(&one, 1, MPI_INT, other, 0, WORLD, requests); /* here */
    MPI_Isend(&one, 1, MPI_INT, other, 0, WORLD, requests);
    MPI_Recv(&got, 1, MPI_INT, other, 0, WORLD, IGNORE);
    MPI_Recv(&got, 1, MPI_INT, other, 0, WORLD, IGNORE);
    MPI_Wait(requests, IGNORE);
}
