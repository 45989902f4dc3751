/* Invalid arguments and leaked handles, and odd but legal calls that look like them. */
#include "suite.h"

static void add_pairs(void *from, void *to, int *count, MPI_Datatype *type) {
    for (int i = 0; i < 2 * *count; i++)
        ((int *)to)[i] += ((int *)from)[i];
}

PROGRAM(rank_past_the_end_after_many_steps, 2, "mpi_error", "Rank 1 sent to rank 2 at arguments.c:11, but the ranks are 0 to 1.") {
    for (volatile int step = 0; rank == 1 && step <= 5000; step++)
        MPI_Sendrecv(&one, 1, MPI_INT, 1 + step / 5000, step, &got, 1, MPI_INT, 1, step, WORLD, IGNORE); /* here */
}

PROGRAM(count_that_turns_negative_in_the_same_array, 1, "mpi_error", "with recvcounts[0] = -1, but a count must be 0 or more") {
    int counts[1], starts[] = {0};
    for (volatile int count = 1; count >= -1; count -= 2) {
        counts[0] = count;
        MPI_Gatherv(&one, 1, MPI_INT, in, counts, starts, MPI_INT, 0, WORLD); /* here */
    }
}

PROGRAM(in_place_off_the_root, 2, "mpi_error|crash", "with sendbuf = MPI_IN_PLACE, but only the root may do that") {
    MPI_Reduce(MPI_IN_PLACE, in, 1, MPI_INT, MPI_SUM, 0, WORLD); /* here */
}

PROGRAM(operation_for_pairs_on_an_int, 1, "mpi_error", "with MPI_MAXLOC on MPI_INT, but MPI_MAXLOC works only on pairs") {
    MPI_Allreduce(&one, &got, 1, MPI_INT, MPI_MAXLOC, WORLD); /* here */
}

PROGRAM(type_never_committed, 1, "mpi_error", "with an uncommitted sendtype, which it had made with MPI_Type_vector at") {
    MPI_Datatype column;
    MPI_Type_vector(2, 1, 4, MPI_INT, &column);
    MPI_Allgather(out, 1, column, in, 2, MPI_INT, WORLD); /* here */
}

PROGRAM(left_out_of_a_split, 2, "mpi_error", "with comm = MPI_COMM_NULL, but it must be a valid communicator") {
    MPI_Comm_split(WORLD, rank ? MPI_UNDEFINED : 0, 0, &part);
    MPI_Comm_rank(part, &got); /* here */
}

PROGRAM(direction_that_the_grid_lacks, 1, "invalid_argument|mpi_error", "with direction = 1, but it must be 0 or more, and less than") {
    MPI_Cart_create(WORLD, 1, &size, &one, 0, &part);
    MPI_Cart_shift(part, 1, 1, &previous, &next); /* here */
}

PROGRAM(abort_after_a_returned_error, 1, "mpi_abort", "with tag = -5, but a tag must be from 0 to") {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (MPI_Send(&one, 1, MPI_INT, 0, -5, WORLD) != MPI_SUCCESS)
        MPI_Abort(WORLD, 3); /* here */
}

PROGRAM(error_that_only_its_class_explains, 2, "mpi_error", ": the info object has no such key (MPI_ERR_INFO_NOKEY).") {
    MPI_Info hints;
    MPI_Info_create(&hints);
    MPI_Info_delete(hints, "absent"); /* here */
}

PROGRAM(copy_in_every_step, 2, "leaked_handle", "never freed 3 communicators that it got from MPI_Comm_dup at") {
    for (volatile int step = 0; step < 4; step++) {
        MPI_Comm_dup(WORLD, &part); /* here */
        MPI_Barrier(part);
    }
    MPI_Comm_free(&part);
}

PROGRAM(strict_group_taken_twice_and_freed_once, 1, "leaked_handle", "never freed the group that it got from MPI_Comm_group at") {
    MPI_Group freed, kept;
    MPI_Comm_group(WORLD, &freed);
    MPI_Comm_group(WORLD, &kept); /* here */
    MPI_Group_free(&freed);
}

PROGRAM(arguments_that_are_ignored, 3) {
    int counts[] = {1, 1, 1}, starts[] = {0, 1, 2};
    if (rank == 0) {
        MPI_Gatherv(MPI_IN_PLACE, -1, MPI_DATATYPE_NULL, in, counts, starts, MPI_INT, 0, WORLD);
        MPI_Scatter(out, 1, MPI_INT, MPI_IN_PLACE, -1, MPI_DATATYPE_NULL, 0, WORLD);
    } else {
        MPI_Gatherv(&one, 1, MPI_INT, NULL, NULL, NULL, MPI_DATATYPE_NULL, 0, WORLD);
        MPI_Scatter(NULL, -1, MPI_DATATYPE_NULL, &got, 1, MPI_INT, 0, WORLD);
    }
    MPI_Reduce(&one, rank ? NULL : &got, 1, MPI_INT, MPI_SUM, 0, WORLD);
    MPI_Alltoallv(MPI_IN_PLACE, NULL, NULL, MPI_DATATYPE_NULL, in, counts, starts, MPI_INT, WORLD);
    MPI_Sendrecv(NULL, 0, MPI_INT, next, 40000, NULL, 0, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, IGNORE);
    MPI_Send(&one, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Waitall(0, NULL, statuses);
}

PROGRAM(roots_of_an_intercommunicator, 3) {
    MPI_Comm across;
    MPI_Comm_split(WORLD, rank == 2, 0, &part);
    MPI_Intercomm_create(part, 0, rank == 1 ? MPI_COMM_NULL : WORLD, (int[]){2, -9, 0}[rank], 5, &across);
    int root = (int[]){MPI_PROC_NULL, MPI_ROOT, 1}[rank];
    MPI_Gather(rank == 2 ? &one : NULL, 1, MPI_INT, rank == 1 ? &got : NULL, 1, MPI_INT, root, across);
    MPI_Comm_free(&across), MPI_Comm_free(&part);
}

PROGRAM(types_that_need_no_commit_of_their_own, 3) {
    MPI_Datatype inner, outer, copy, returned, placed, real;
    MPI_Op operation;
    MPI_Aint address;
    MPI_Type_contiguous(2, MPI_INT, &inner);
    MPI_Type_contiguous(1, inner, &outer);
    MPI_Type_free(&inner);
    MPI_Type_commit(&outer);
    MPI_Type_dup(outer, &copy);
    MPI_Op_create(add_pairs, 1, &operation);
    MPI_Allreduce(out, in, 1, copy, operation, WORLD);
    MPI_Type_get_contents(outer, 1, 0, 1, &got, &address, &returned);
    MPI_Type_size(returned, &got);
    MPI_Type_free(&returned), MPI_Type_free(&copy), MPI_Type_free(&outer), MPI_Op_free(&operation);

    MPI_Type_create_f90_real(6, 30, &real);
    MPI_Allreduce(MPI_IN_PLACE, &(float){1}, 1, real, MPI_SUM, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &(char){1}, 1, MPI_CHAR, MPI_MAX, WORLD);

    MPI_Get_address(&got, &address);
    MPI_Type_create_hindexed(1, &one, &address, MPI_INT, &placed);
    MPI_Type_commit(&placed);
    MPI_Bcast(MPI_BOTTOM, 1, placed, 0, WORLD);
    MPI_Type_free(&placed);
}

PROGRAM(edges_of_a_grid, 3) {
    MPI_Cart_create(WORLD, 2, (int[]){3, 1}, (int[]){0, 1}, 0, &part);
    MPI_Cart_rank(part, (int[]){2, -4}, &got);
    MPI_Neighbor_allgather(&one, 1, MPI_INT, in, 1, MPI_INT, part);
    MPI_Comm_free(&part);
}

PROGRAM(errors_that_are_asked_for, 3) {
    MPI_Comm_dup(WORLD, &part);
    MPI_Comm_set_errhandler(part, MPI_ERRORS_RETURN);
    if (MPI_Send(&one, 1, MPI_INT, size, 0, part) == MPI_SUCCESS)
        abort();
    MPI_Comm_free(&part);
}

static int free_copy(MPI_Comm owner, int key, void *copy, void *unused) { return MPI_Comm_free(copy); }

PROGRAM(handles_that_are_freed_late, 3) {
    static MPI_Comm copy;
    MPI_Comm_dup(WORLD, &copy);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_copy, &got, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, got, &copy);

    MPI_Datatype made, rows[40];
    for (int i = 0; i < 40; i++) {
        MPI_Type_contiguous(i, MPI_INT, &made);
        rows[i] = made;
    }
    for (int i = 0; i < 40; i++)
        MPI_Type_free(&rows[i]);

    MPI_Group all, nobody;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_incl(all, 0, &got, &nobody);
    MPI_Group_free(&all), MPI_Group_free(&nobody);
}
