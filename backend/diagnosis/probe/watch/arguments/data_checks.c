/* Checks what a call moves, and between which ranks. */
#include "../checks/datatypes.h"
#include "inspection.h"

static const char ANY_SOURCE_ADVICE[] =
    "That is also the value of MPI_ANY_SOURCE, which only a receive may name. For no rank at all, "
    "use MPI_PROC_NULL.";

void check_peer(Inspection *inspection, int position) {
    const Context *context = inspection->usage.context;
    int peer = inspection->args[position];
    int sides = parameter_at(inspection, position)->sides;
    bool is_source = sides == 1 << INCOMING;
    if (!context || (peer >= 0 && peer < context->peers.size) || peer == PROC_NULL ||
        (is_source && peer == ANY_SOURCE)) {
        return;
    }

    const char *advice = peer == ANY_SOURCE ? ANY_SOURCE_ADVICE : NULL;
    Words valid = valid_peers(inspection);
    if (is_source) {
        flag_call(inspection, INVALID, NULL, "asked for a message from rank %d{here}, but %s.",
                  peer, valid.text);
    } else if (sides == 1 << OUTGOING) {
        flag_call(inspection, INVALID, advice, "sent to rank %d{here}, but %s.", peer, valid.text);
    } else {
        flag_argument(inspection, INVALID, advice, "%s = %d, but %s.",
                      name_at(inspection, position), peer, valid.text);
    }
}

void check_member(Inspection *inspection, int position) {
    const Context *context = inspection->usage.context;
    int rank = inspection->args[position];
    if (context && !context->is_inter && (rank < 0 || rank >= context->peers.size)) {
        flag_argument(inspection, INVALID, NULL, "%s = %d, but %s.", name_at(inspection, position),
                      rank, valid_peers(inspection).text);
    }
}

void check_root(Inspection *inspection, int position) {
    const Context *context = inspection->usage.context;
    int root = inspection->args[position];
    if (!context || (root >= 0 && root < context->peers.size)) {
        return;
    }
    bool is_special = root == INTERCOMM_ROOT || root == PROC_NULL;
    if (is_special && context->is_inter) {
        return;
    }
    const char *advice = NULL;
    if (root == INTERCOMM_ROOT) {
        advice = "That is also the value of MPI_ROOT, which is only for intercommunicators.";
    }
    flag_argument(inspection, INVALID, advice, "root = %d, but %s.", root,
                  valid_peers(inspection).text);
}

/* Open MPI has the attribute only on MPI_COMM_WORLD and its copies. */
static COLD int ask_for_largest_tag(const Context *context) {
    const int *largest;
    int is_set = 0;
    mpi.Comm_get_attr(context->handle, TAG_UB_KEY, &largest, &is_set);
    if (!is_set) {
        mpi.Comm_get_attr(mpi.world, TAG_UB_KEY, &largest, &is_set);
    }
    return is_set ? *largest : INT32_MAX;
}

void check_tag(Inspection *inspection, int position) {
    static int largest;
    const Parameter *parameter = parameter_at(inspection, position);
    int tag = inspection->args[position];
    enum Side side = parameter->sides == 1 << INCOMING ? INCOMING : OUTGOING;
    if ((tag >= 0 && tag <= LARGEST_PORTABLE_TAG) || (side == INCOMING && tag == ANY_TAG) ||
        !inspection->usage.context) {
        return;
    }
    if (!largest) {
        largest = ask_for_largest_tag(inspection->usage.context);
    }
    if (tag >= 0 && tag <= largest) {
        return;
    }

    const char *advice = NULL;
    if (tag == ANY_TAG) {
        advice = "That is also the value of MPI_ANY_TAG, which only a receive may name.";
    } else if (tag > 0) {
        advice = "The limit is the attribute MPI_TAG_UB, and may be as low as 32767 elsewhere.";
    }
    flag_argument(inspection, inspection->usage.sides[side].is_touched ? INVALID : DOUBTFUL, advice,
                  "%s = %d, but a tag must be from 0 to %d%s.", parameter->name, tag, largest,
                  side == INCOMING ? ", or MPI_ANY_TAG" : "");
}

/* Returns whether any block has an element. */
static bool check_blocks(Inspection *inspection, const SidePositions *at, const SideUsage *used) {
    if (used->blocks == 0 || !check_pointer(inspection, at->counts)) {
        return false;
    }
    bool has_types = at->datatypes != ABSENT && check_pointer(inspection, at->datatypes);
    if (at->displacements != ABSENT) {
        check_pointer(inspection, at->displacements);
    }

    bool has_elements = false;
    for (int block = 0; block < used->blocks; block++) {
        Number count = element_of(inspection->call, at->counts, block);
        enum Verdict worst = count != 0 && has_block(used, block) ? INVALID : DOUBTFUL;
        if (count < 0) {
            flag_argument(inspection, worst, NULL, "%s[%d] = %ld, but a count must be 0 or more.",
                          name_at(inspection, at->counts), block, count);
        }
        if (has_types) {
            check_committed(inspection, at->datatypes, block, worst);
        }
        has_elements |= count > 0 && has_block(used, block);
    }
    return has_elements;
}

static bool check_count(Inspection *inspection, int position, const SideUsage *used) {
    Number count = number_at(inspection, position);
    if (count < 0) {
        flag_argument(inspection, used->is_touched ? INVALID : DOUBTFUL, NULL,
                      "%s = %ld, but it must be 0 or more.", name_at(inspection, position), count);
    }
    return count > 0 && used->blocks > 0;
}

static COLD void flag_in_place(Inspection *inspection, enum Side side, enum Verdict verdict) {
    const Signature *signature = inspection->call->symbol->signature;
    const Context *context = inspection->usage.context;
    enum Flow flow = signature->flow;
    enum Side allowed_side = flow == FLOW_SCATTER ? INCOMING : OUTGOING;
    bool is_never_allowed = flow == FLOW_PLAIN || flow == FLOW_ONE_SIDED ||
                            flow == FLOW_BROADCAST || flow == FLOW_NEIGHBOR_GATHER ||
                            flow == FLOW_NEIGHBOR_ALL_TO_ALL;
    const char *rule = "only the root may do that";
    if (is_never_allowed) {
        rule = "this function does not allow that";
    } else if (context && context->is_inter) {
        rule = "an intercommunicator does not allow that";
    } else if (side != allowed_side) {
        rule = side == INCOMING ? "only sendbuf may be that" : "only recvbuf may be that";
    }
    flag_argument(inspection, verdict, NULL, "%s = MPI_IN_PLACE, but %s.",
                  name_at(inspection, signature->sides[side].buffer), rule);
}

/* MPI_BOTTOM is NULL too. It goes with a datatype whose offsets are the addresses of variables. */
static COLD void check_null_buffer(Inspection *inspection, enum Side side) {
    enum { LOWEST_PROGRAM_ADDRESS = 0x400000 };

    const SidePositions *at = &inspection->call->symbol->signature->sides[side];
    Buffer buffer;
    Shape shape;
    if (!find_buffer(inspection->call, &inspection->usage, side, &buffer) ||
        may_be_address((Word)buffer.start) || !find_shape(buffer.type, &shape)) {
        return;
    }
    bool may_be_bottom = (Word)buffer.end >= LOWEST_PROGRAM_ADDRESS &&
                         (!shape.is_predefined || at->datatype == ABSENT);
    enum Verdict verdict = may_be_bottom ? DOUBTFUL : INVALID;
    const char *name = name_at(inspection, at->buffer);
    const char *need = buffer.is_written ? "have room for" : "hold";
    TypeName type = type_name(buffer.type);
    const char *of = shape.is_predefined ? "" : "of ";
    if (buffer.address) {
        flag_argument(inspection, verdict, "An & may be missing.",
                      "%s = %ld, but it must be an address, and %s %ld %s%s.", name,
                      (long)buffer.address, need, buffer.count, of, type.text);
    } else {
        flag_argument(inspection, verdict, NULL, "%s = NULL, but it must %s %ld %s%s.", name, need,
                      buffer.count, of, type.text);
    }
}

void check_side(Inspection *inspection, enum Side side) {
    const SidePositions *at = &inspection->call->symbol->signature->sides[side];
    const SideUsage *used = &inspection->usage.sides[side];
    if (!used->is_used || (at->buffer == ABSENT && at->datatype == ABSENT)) {
        return;
    }

    bool has_elements = true;
    if (at->counts != ABSENT) {
        has_elements = check_blocks(inspection, at, used);
    } else if (at->count != ABSENT || at->size != ABSENT) {
        has_elements = check_count(inspection, at->count != ABSENT ? at->count : at->size, used);
    }
    /* MPIs differ in what they ask of a side that moves nothing. */
    enum Verdict worst = has_elements && used->is_touched ? INVALID : DOUBTFUL;
    if (at->datatype != ABSENT) {
        check_committed(inspection, at->datatype, ABSENT, worst);
    }

    if (at->buffer == ABSENT) {
        return;
    }
    if (inspection->args[at->buffer] == (Word)IN_PLACE) {
        flag_in_place(inspection, side, worst);
    } else if (!may_be_address(inspection->args[at->buffer])) {
        check_null_buffer(inspection, side);
    }
}
