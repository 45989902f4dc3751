/* Checks the arguments of the calls that make and use grids and graphs of ranks. */
#include "inspection.h"
#include "own_checks.h"

/* Checks MPI_Dims_create, which chooses the dimensions that are 0. */
void check_factors(Inspection *inspection) {
    enum { NODES, DIMENSIONS, SIZES };

    int nodes = inspection->args[NODES];
    const int *sizes = (const int *)inspection->args[SIZES];
    const char *advice = "Set an entry to 0 for MPI to choose it.";
    double fixed = 1;
    bool has_choice = false;
    for (int i = 0; i < (int)inspection->args[DIMENSIONS]; i++) {
        if (sizes[i] < 0) {
            flag_argument(inspection, INVALID, advice, "dims[%d] = %d, but it must be 0 or more.",
                          i, sizes[i]);
            return;
        }
        has_choice |= sizes[i] == 0;
        fixed *= sizes[i] ? sizes[i] : 1;
    }
    if (fixed > nodes || nodes % (int)fixed != 0 || (!has_choice && fixed != nodes)) {
        flag_argument(inspection, INVALID, advice,
                      "dims whose given entries multiply to %.0f, but that must %s nnodes = %d.",
                      fixed, has_choice ? "divide" : "equal", nodes);
    }
}

void check_new_grid(Inspection *inspection) {
    enum { COMMUNICATOR, DIMENSIONS, SIZES };

    const Context *context = inspection->usage.context;
    const int *sizes = (const int *)inspection->args[SIZES];
    check_intra(inspection);
    double ranks = 1;
    for (int i = 0; i < (int)inspection->args[DIMENSIONS]; i++) {
        if (sizes[i] < 1) {
            flag_argument(inspection, INVALID, "MPI_Dims_create can choose the sizes.",
                          "dims[%d] = %d, but it must be 1 or more.", i, sizes[i]);
        }
        ranks *= sizes[i];
    }
    if (context && ranks > context->peers.size) {
        flag_argument(inspection, INVALID,
                      "Ask for more ranks, or let MPI_Dims_create choose the sizes.",
                      "dims for a grid of %.0f ranks, but the communicator has only %d.", ranks,
                      context->peers.size);
    }
}

/* Returns the number of dimensions of the call's grid, or ABSENT if there is none to be had. */
static int dimensions_of_grid(Inspection *inspection) {
    const Context *context = inspection->usage.context;
    int dimensions = ABSENT;
    if (context && topology_of(context) == GRID_TOPOLOGY) {
        mpi.Cartdim_get(context->handle, &dimensions);
    } else if (context) {
        flag_argument(inspection, INVALID, "Pass the communicator that MPI_Cart_create returned.",
                      "%s, but that has no Cartesian topology.",
                      context->handle == mpi.world ? "MPI_COMM_WORLD" : "a communicator");
    }
    return dimensions;
}

void check_grid(Inspection *inspection) {
    dimensions_of_grid(inspection);
}

/* Checks MPI_Cart_get and MPI_Cart_coords, whose last argument is an array of `maxdims` entries. */
void check_grid_room(Inspection *inspection) {
    int last = inspection->call->symbol->signature->count - 1;
    int room = inspection->args[parameter_at(inspection, last)->length];
    int dimensions = dimensions_of_grid(inspection);
    if (room < dimensions) {
        flag_argument(inspection, INVALID, NULL,
                      "maxdims = %d, but it must be at least the grid's number of dimensions, %d.",
                      room, dimensions);
    }
}

void check_coordinates(Inspection *inspection) {
    enum { COMMUNICATOR, COORDINATES };

    enum { MAX_DIMENSIONS = 32 };

    int sizes[MAX_DIMENSIONS], is_periodic[MAX_DIMENSIONS], own[MAX_DIMENSIONS];
    int dimensions = dimensions_of_grid(inspection);
    if (dimensions <= 0 || dimensions > MAX_DIMENSIONS || !check_pointer(inspection, COORDINATES) ||
        mpi.Cart_get(inspection->args[COMMUNICATOR], dimensions, sizes, is_periodic, own) != 0) {
        return;
    }
    const int *coordinates = (const int *)inspection->args[COORDINATES];
    for (int i = 0; i < dimensions; i++) {
        if (!is_periodic[i] && (coordinates[i] < 0 || coordinates[i] >= sizes[i])) {
            flag_argument(inspection, INVALID,
                          "MPI_Cart_shift gives MPI_PROC_NULL for a neighbour beyond the edge.",
                          "coords[%d] = %d, but that dimension goes from 0 to %d and is not "
                          "periodic.",
                          i, coordinates[i], sizes[i] - 1);
        }
    }
}

void check_direction(Inspection *inspection) {
    int direction = inspection->args[1];
    int dimensions = dimensions_of_grid(inspection);
    if (dimensions != ABSENT && (direction < 0 || direction >= dimensions)) {
        flag_argument(inspection, dimensions > 0 ? INVALID : DOUBTFUL,
                      "The directions count from 0, in Fortran too.",
                      "direction = %d, but it must be 0 or more, and less than the grid's number "
                      "of dimensions, %d.",
                      direction, dimensions);
    }
}

static void check_nodes(Inspection *inspection, int position, int count, int size,
                        const char *owner) {
    const int *nodes = (const int *)inspection->args[position];
    for (int i = 0; i < count; i++) {
        if (nodes[i] < 0 || nodes[i] >= size) {
            flag_argument(inspection, nodes[i] == PROC_NULL ? DOUBTFUL : INVALID, NULL,
                          "%s[%d] = %d, but %s.", name_at(inspection, position), i, nodes[i],
                          valid_ranks(size, owner).text);
        }
    }
}

void check_new_graph(Inspection *inspection) {
    enum { COMMUNICATOR, NODES, INDEX, EDGES };

    const Context *context = inspection->usage.context;
    int nodes = inspection->args[NODES];
    const int *ends = (const int *)inspection->args[INDEX];
    check_intra(inspection);
    if (context && nodes > context->peers.size) {
        flag_argument(inspection, INVALID, NULL,
                      "nnodes = %d, but the communicator has a size of only %d.", nodes,
                      context->peers.size);
        return;
    }

    int edges = 0;
    for (int i = 0; i < nodes; i++) {
        if (ends[i] < edges) {
            flag_argument(inspection, INVALID,
                          "Each entry counts the edges of its node and of all nodes before it.",
                          "index[%d] = %d, but it must be %d or more.", i, ends[i], edges);
            return;
        }
        edges = ends[i];
    }
    if (edges > 0 && check_pointer(inspection, EDGES)) {
        check_nodes(inspection, EDGES, edges, nodes, "the graph");
    }
}

/* Checks each array of ranks in a call that makes a distributed graph. */
void check_adjacent_ranks(Inspection *inspection) {
    enum { COMMUNICATOR, SOURCE_COUNT, SOURCES, DEGREES, DESTINATION_COUNT, DESTINATIONS };

    const Context *context = inspection->usage.context;
    check_intra(inspection);
    if (!context) {
        return;
    }
    int size = context->peers.size;
    check_nodes(inspection, SOURCES, inspection->args[SOURCE_COUNT], size, "the communicator");
    /* MPI_Dist_graph_create has no count of its destinations. */
    if (parameter_at(inspection, DESTINATION_COUNT)->role == ROLE_LENGTH) {
        check_nodes(inspection, DESTINATIONS, inspection->args[DESTINATION_COUNT], size,
                    "the communicator");
    }
}

void check_has_topology(Inspection *inspection) {
    const Context *context = inspection->usage.context;
    if (context && topology_of(context) == NO_TOPOLOGY) {
        flag_argument(inspection, INVALID,
                      "Pass a communicator from MPI_Cart_create or MPI_Dist_graph_create.",
                      "a communicator that has no topology, and so no neighbours.");
    }
}
