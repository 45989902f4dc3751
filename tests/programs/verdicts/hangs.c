/* Hangs in files, in the making of communicators and in buffered sends, and the causes that a
 * deadlock is given. */
#include "suite.h"

MPI_File file;

static void open_file(void) {
    MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
}

static MPI_Group first_two_ranks(void) {
    static MPI_Group all, two;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_incl(all, 2, (int[]){0, 1}, &two);
    MPI_Group_free(&all);
    return two;
}

static void attach_buffer(void) {
    static char buffer[sizeof out + MPI_BSEND_OVERHEAD];
    MPI_Buffer_attach(buffer, sizeof buffer);
}

PROGRAM(one_rank_sets_the_view, 2, "deadlock", "Rank 1 has not reached MPI_File_set_view, which every rank that opened the file") {
    open_file();
    if (rank == 0)
        MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL); /* here */
    else
        MPI_Recv(&got, 1, MPI_INT, 0, 0, WORLD, IGNORE); /* here */
}

PROGRAM(group_made_with_two_tags, 2, "deadlock", "must pass the same communicator, group and tag") {
    MPI_Comm_create_group(WORLD, first_two_ranks(), rank, &part); /* here */
}

PROGRAM(leader_names_a_follower, 3, "deadlock", "Each leader must name the other") {
    MPI_Comm across;
    MPI_Comm_split(WORLD, rank == 2, 0, &part);
    MPI_Intercomm_create(part, 0, WORLD, rank == 2 ? 1 : 2, 5, &across); /* here */
}

PROGRAM(detaches_before_receiving, 2, "deadlock", "MPI_Buffer_detach waits until") {
    void *attached;
    attach_buffer();
    MPI_Bsend(out, LARGE, MPI_INT, other, 0, WORLD);
    MPI_Buffer_detach(&attached, &got); /* here */
    MPI_Recv(in, LARGE, MPI_INT, other, 0, WORLD, IGNORE);
}

PROGRAM(broadcast_on_a_copy, 2, "deadlock", "Rank 1 called MPI_Bcast on MPI_COMM_WORLD, but rank 0 called it on the communicator from the MPI_Comm_dup at hangs.c") {
    MPI_Comm_dup(WORLD, &part);
    MPI_Bcast(&got, 1, MPI_INT, 0, rank ? WORLD : part); /* here */
    MPI_Comm_free(&part);
}

PROGRAM(send_never_started, 2, "deadlock", "Rank 1 has not started its request from the MPI_Send_init at hangs.c") {
    MPI_Send_init(&one, 1, MPI_INT, other, 1, WORLD, requests);
    MPI_Recv(&got, 1, MPI_INT, other, 1, WORLD, IGNORE); /* here */
}

/* Open MPI waits for any rank here, and MPICH goes on without a message. */
PROGRAM(left_of_the_first_rank, 3, "deadlock|invalid_argument", "is -1, which this MPI takes for") {
    int right = next ? next : MPI_PROC_NULL;
    MPI_Sendrecv(&one, 1, MPI_INT, right, 9, &got, 1, MPI_INT, rank - 1, 9, WORLD, IGNORE); /* here */
}

PROGRAM(edges_by_name, 3) {
    int left = rank ? rank - 1 : MPI_PROC_NULL;
    MPI_Sendrecv(&one, 1, MPI_INT, next ? next : MPI_PROC_NULL, 9, &got, 1, MPI_INT, left, 9, WORLD, IGNORE);
}

PROGRAM(file_with_and_without_offsets, 3) {
    open_file();
    MPI_File_set_view(file, 16 * rank, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    if (rank == 0)
        MPI_File_write_all(file, out, 0, MPI_INT, IGNORE);
    else
        MPI_File_write_at_all(file, 0, out, 4, MPI_INT, IGNORE);
    if (rank == 1)
        MPI_File_write_at(file, 0, out, 1, MPI_INT, IGNORE);
    MPI_File_iread_at_all(file, 0, in, 1, MPI_INT, requests);
    MPI_Wait(requests, IGNORE);
    MPI_File_close(&file);
    MPI_File_open(WORLD, "missing", MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
}

PROGRAM(groups_and_leaders_meet_twice, 3) {
    MPI_Comm across;
    MPI_Group two = first_two_ranks();
    for (int round = 0; round < 2; round++) {
        if (rank < 2)
            MPI_Comm_create_group(WORLD, two, 7, &part);
        else
            MPI_Comm_dup(MPI_COMM_SELF, &part);
        MPI_Intercomm_create(part, 0, WORLD, rank == 2 ? 0 : 2, 5, &across);
        MPI_Comm_free(&across);
        MPI_Comm_disconnect(&part);
    }
    MPI_Group_free(&two);
}

PROGRAM(detaches_while_the_receive_is_posted, 3) {
    void *attached;
    attach_buffer();
    MPI_Irecv(in, LARGE, MPI_INT, previous, 0, WORLD, requests);
    MPI_Bsend(out, LARGE, MPI_INT, next, 0, WORLD);
    MPI_Buffer_detach(&attached, &got);
    MPI_Wait(requests, IGNORE);
}

PROGRAM(newer_requests_in_either_order, 3) {
#if MPI_VERSION >= 4
    MPI_Isendrecv(&one, 1, MPI_INT, next, 0, &got, 1, MPI_INT, previous, 0, WORLD, requests);
    MPI_Wait(requests, IGNORE);

    MPI_Barrier_init(WORLD, MPI_INFO_NULL, requests);
    MPI_Bcast_init(&got, 1, MPI_INT, 0, WORLD, MPI_INFO_NULL, requests + 1);
    for (int round = 0; round < 3; round++) {
        MPI_Start(requests + rank % 2);
        MPI_Start(requests + 1 - rank % 2);
        MPI_Waitall(2, requests, statuses);
    }
    MPI_Request_free(requests);
    MPI_Request_free(requests + 1);
#endif
}
