/* Checks the arguments of the calls that make groups and communicators. */
#include "inspection.h"
#include "own_checks.h"
#include <stdlib.h>

void check_intra(Inspection *inspection) {
    const Context *context = inspection->usage.context;
    if (context && context->is_inter) {
        flag_argument(inspection, INVALID, "MPI_Intercomm_merge makes an ordinary one from it.",
                      "an intercommunicator, but it needs an ordinary communicator.");
    }
}

void check_inter(Inspection *inspection) {
    const Context *context = inspection->usage.context;
    if (context && !context->is_inter) {
        flag_argument(inspection, DOUBTFUL, NULL,
                      "an ordinary communicator, but it needs an intercommunicator.");
    }
}

void check_color(Inspection *inspection) {
    int color = inspection->args[1];
    if (color < 0 && color != UNDEFINED) {
        flag_argument(inspection, INVALID, NULL,
                      "color = %d, but it must be 0 or more, or MPI_UNDEFINED.", color);
    }
}

static int size_of_group(Handle group) {
    int size = 0;
    mpi.Group_size(group, &size);
    return size;
}

/* Checks that the second argument is a part of the communicator's group. */
void check_subgroup(Inspection *inspection) {
    enum { COMMUNICATOR, GROUP };

    Handle group = inspection->args[GROUP];
    int size = size_of_group(group);
    /* The first half holds the ranks in the group, and the second gets those in the communicator.
     */
    int *ranks = size > 0 ? calloc(2 * size, sizeof *ranks) : NULL;
    Handle whole;
    if (ranks && mpi.Comm_group(inspection->args[COMMUNICATOR], &whole) == 0) {
        for (int i = 0; i < size; i++) {
            ranks[i] = i;
        }
        mpi.Group_translate_ranks(group, size, ranks, whole, ranks + size);
        mpi.Group_free(&whole);
        for (int i = 0; i < size; i++) {
            if (ranks[size + i] == UNDEFINED) {
                flag_argument(inspection, INVALID, NULL,
                              "a group whose rank %d is not in the communicator, but all of its "
                              "members must be.",
                              i);
            }
        }
    }
    free(ranks);
}

/* Only the local leader of MPI_Intercomm_create uses the communicator that joins the leaders. */
void check_leaders(Inspection *inspection) {
    enum { LOCAL_COMMUNICATOR, LOCAL_LEADER, PEER_COMMUNICATOR, REMOTE_LEADER, TAG };

    const Context *local = inspection->usage.context;
    check_intra(inspection);
    if (!local || local->rank != (int)inspection->args[LOCAL_LEADER]) {
        return;
    }
    check_handle(inspection, PEER_COMMUNICATOR, ABSENT, INVALID);
    check_tag(inspection, TAG);

    const Context *peers = context_of(inspection->args[PEER_COMMUNICATOR]);
    int leader = inspection->args[REMOTE_LEADER];
    if (!peers) {
        return;
    }
    if (leader < 0 || leader >= peers->peers.size) {
        flag_argument(inspection, INVALID, NULL, "remote_leader = %d, but %s.", leader,
                      valid_ranks(peers->peers.size, "peer_comm").text);
        return;
    }
    for (int i = 0; i < local->members.size; i++) {
        if (local->members.ranks[i] == peers->peers.ranks[leader]) {
            flag_argument(inspection, DOUBTFUL, NULL,
                          "remote_leader = %d, which is in its own group, but the two groups must "
                          "have no rank in common.",
                          leader);
        }
    }
}

/* Checks MPI_Group_incl and MPI_Group_excl. */
void check_selection(Inspection *inspection) {
    enum { GROUP, COUNT, RANKS };

    int size = size_of_group(inspection->args[GROUP]);
    int count = inspection->args[COUNT];
    const int *ranks = (const int *)inspection->args[RANKS];
    if (count > size) {
        flag_argument(inspection, INVALID, NULL, "n = %d, but the group has a size of only %d.",
                      count, size);
        return;
    }

    bool *is_named = calloc(size + 1, sizeof *is_named);
    for (int i = 0; is_named && i < count; i++) {
        if (ranks[i] < 0 || ranks[i] >= size) {
            flag_argument(inspection, INVALID, NULL, "ranks[%d] = %d, but %s.", i, ranks[i],
                          valid_ranks(size, "the group").text);
        } else if (is_named[ranks[i]]) {
            flag_argument(inspection, INVALID, NULL,
                          "ranks[%d] = %d, but no rank may be named twice.", i, ranks[i]);
        } else {
            is_named[ranks[i]] = true;
        }
    }
    free(is_named);
}

void check_ranges(Inspection *inspection) {
    enum { GROUP, COUNT, RANGES };

    int size = size_of_group(inspection->args[GROUP]);
    const int (*ranges)[3] = (const int (*)[3])inspection->args[RANGES];
    for (int i = 0; i < (int)inspection->args[COUNT]; i++) {
        Number first = ranges[i][0];
        Number last = ranges[i][1];
        Number stride = ranges[i][2];
        if (stride == 0 || (last - first) * stride < 0) {
            flag_argument(inspection, stride == 0 ? INVALID : DOUBTFUL, NULL,
                          "ranges[%d] = {%ld, %ld, %ld}, but the stride must lead from the first "
                          "rank to the last.",
                          i, first, last, stride);
            continue;
        }
        Number reached = first + (last - first) / stride * stride;
        if (first < 0 || first >= size || reached < 0 || reached >= size) {
            flag_argument(inspection, INVALID, NULL, "ranges[%d] = {%ld, %ld, %ld}, but %s.", i,
                          first, last, stride, valid_ranks(size, "the group").text);
        }
    }
}

void check_translation(Inspection *inspection) {
    enum { GROUP, COUNT, RANKS };

    int size = size_of_group(inspection->args[GROUP]);
    const int *ranks = (const int *)inspection->args[RANKS];
    for (int i = 0; i < (int)inspection->args[COUNT]; i++) {
        if ((ranks[i] < 0 || ranks[i] >= size) && ranks[i] != PROC_NULL) {
            flag_argument(inspection, INVALID, NULL, "ranks1[%d] = %d, but %s.", i, ranks[i],
                          valid_ranks(size, "group1").text);
        }
    }
}
