/* Works out which sides of a call matter on this rank, and how many blocks each has. */
#include "usage.h"

static const SideUsage ONE_BLOCK = {.is_used = true, .is_touched = true, .blocks = 1};

static SideUsage blocks(int count) {
    return (SideUsage){.is_used = true, .is_touched = true, .blocks = count};
}

enum Topology topology_of(const Context *context) {
    int topology = UNDEFINED;
    if (!context->is_inter) {
        mpi.Topo_test(context->handle, &topology);
    }
    switch (topology) {
    case TOPOLOGY_CART:
        return GRID_TOPOLOGY;
    case TOPOLOGY_GRAPH:
        return GRAPH_TOPOLOGY;
    case TOPOLOGY_DIST_GRAPH:
        return DISTRIBUTED_GRAPH_TOPOLOGY;
    default:
        return NO_TOPOLOGY;
    }
}

/* A grid has a neighbour below and one above in each dimension. */
static SideUsage grid_neighbors(Handle grid) {
    int dimensions = 0;
    mpi.Cartdim_get(grid, &dimensions);
    SideUsage side = blocks(2 * dimensions);
    for (int dimension = 0; dimension < dimensions && dimension < 32; dimension++) {
        int below, above;
        mpi.Cart_shift(grid, dimension, 1, &below, &above);
        uint64_t missing = (below == PROC_NULL) | (above == PROC_NULL) << 1;
        side.missing_blocks |= missing << 2 * dimension;
    }
    return side;
}

static void use_neighbors(Usage *usage, enum Flow flow) {
    const Context *context = usage->context;
    SideUsage *out = &usage->sides[OUTGOING];
    SideUsage *in = &usage->sides[INCOMING];
    int sources = 0, destinations = 0, is_weighted;
    switch (topology_of(context)) {
    case GRID_TOPOLOGY:
        *in = grid_neighbors(context->handle);
        *out = *in;
        break;
    case GRAPH_TOPOLOGY:
        mpi.Graph_neighbors_count(context->handle, context->rank, &sources);
        *in = blocks(sources);
        *out = *in;
        break;
    case DISTRIBUTED_GRAPH_TOPOLOGY:
        mpi.Dist_graph_neighbors_count(context->handle, &sources, &destinations, &is_weighted);
        *in = blocks(sources);
        *out = blocks(destinations);
        break;
    case NO_TOPOLOGY:
        return;
    }

    if (flow == FLOW_NEIGHBOR_GATHER) {
        bool has_neighbor = out->blocks > __builtin_popcountll(out->missing_blocks);
        *out = blocks(has_neighbor ? 1 : 0);
    }
}

/* On an intercommunicator, the root says MPI_ROOT and the rest of its group says MPI_PROC_NULL. */
static void use_root(Usage *usage, enum Flow flow, int root) {
    const Context *context = usage->context;
    bool is_root = context->is_inter ? root == INTERCOMM_ROOT : root == context->rank;
    bool is_leaf = root >= 0 && root < context->peers.size;
    bool flows_to_root = flow == FLOW_GATHER || flow == FLOW_REDUCE;
    SideUsage *root_side = &usage->sides[flows_to_root ? INCOMING : OUTGOING];
    SideUsage *leaf_side = &usage->sides[flows_to_root ? OUTGOING : INCOMING];

    if (is_root) {
        bool has_block_for_each = flow == FLOW_GATHER || flow == FLOW_SCATTER;
        *root_side = has_block_for_each ? blocks(context->peers.size) : ONE_BLOCK;
    }
    if (is_leaf && !(is_root && flow == FLOW_BROADCAST)) {
        *leaf_side = ONE_BLOCK;
        leaf_side->may_be_in_place = is_root;
    }
}

static void use_all(Usage *usage, enum Flow flow, bool is_in_place) {
    const Context *context = usage->context;
    SideUsage *out = &usage->sides[OUTGOING];
    SideUsage *in = &usage->sides[INCOMING];
    *out = ONE_BLOCK;
    *in = ONE_BLOCK;
    if (flow == FLOW_ALL_GATHER) {
        *in = blocks(context->peers.size);
    } else if (flow == FLOW_ALL_TO_ALL) {
        *in = blocks(context->peers.size);
        *out = *in;
    } else if (flow == FLOW_REDUCE_SCATTER) {
        *out = blocks(local_size_of(context));
        /* In place, the receive buffer holds all that is sent. */
        *in = is_in_place ? *out : ONE_BLOCK;
    } else if (flow == FLOW_EXCLUSIVE_SCAN) {
        in->is_touched = context->rank > 0 || is_in_place;
    }
    out->may_be_in_place = !context->is_inter;
}

static void use_collective(const Call *call, Usage *usage) {
    const Signature *signature = call->symbol->signature;
    enum Flow flow = signature->flow;
    if (signature->root != ABSENT) {
        use_root(usage, flow, call->args[signature->root]);
    } else if (flow == FLOW_NEIGHBOR_GATHER || flow == FLOW_NEIGHBOR_ALL_TO_ALL) {
        use_neighbors(usage, flow);
    } else {
        use_all(usage, flow, call->args[signature->sides[OUTGOING].buffer] == (Word)IN_PLACE);
    }

    for (int side = OUTGOING; side <= INCOMING; side++) {
        SideUsage *used = &usage->sides[side];
        if (used->may_be_in_place && call->args[signature->sides[side].buffer] == (Word)IN_PLACE) {
            *used = (SideUsage){.may_be_in_place = true};
        }
    }
}

static bool is_with_nobody(const Call *call, const SidePositions *side) {
    if (side->message != ABSENT) {
        Word message = call->args[side->message];
        return !may_be_address(message) || *(const Handle *)message == mpi.message_from_nobody;
    }
    return side->peer != ABSENT && (int)call->args[side->peer] == PROC_NULL;
}

void find_usage(const Call *call, Usage *usage) {
    const Signature *signature = call->symbol->signature;
    *usage = (Usage){0};
    if (signature->context != ABSENT) {
        usage->context = context_of(call->args[signature->context]);
    }
    if (signature->flow != FLOW_PLAIN && signature->flow != FLOW_ONE_SIDED) {
        if (usage->context) {
            use_collective(call, usage);
        }
        return;
    }

    bool has_target = !is_with_nobody(call, &signature->sides[REMOTE]);
    for (int side = 0; side < SIDES; side++) {
        usage->sides[side] = ONE_BLOCK;
        usage->sides[side].is_touched =
            has_target && !is_with_nobody(call, &signature->sides[side]);
    }
    if (signature->flow == FLOW_ONE_SIDED && signature->reduction != ABSENT &&
        (Handle)call->args[signature->reduction] == mpi.no_op) {
        usage->sides[OUTGOING] = (SideUsage){0};
    }
}
