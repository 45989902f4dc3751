/* Works out the memory that a call hands to MPI, from the description of its parameters. */
#include "../arguments/usage.h"
#include "datatypes.h"

/* The elements of a buffer that belong to one peer. */
typedef struct {
    Number count;
    /* The distance from the buffer's address, in bytes. */
    Number offset;
    Shape shape;
} Piece;

static void add_piece(Buffer *buffer, const Piece *piece) {
    const Shape *shape = &piece->shape;
    if (piece->count == 0 || shape->size == 0) {
        return;
    }
    /* An extent may be negative, which puts the last element first. */
    Number reach = (piece->count - 1) * shape->extent;
    Word first = (Word)buffer->address + piece->offset + shape->true_start;
    const char *start = (const char *)(first + (reach < 0 ? reach : 0));
    const char *end = (const char *)(first + (reach > 0 ? reach : 0) + shape->true_extent);
    bool is_dense =
        shape->size == shape->true_extent && (piece->count == 1 || shape->extent == shape->size);

    bool is_first = buffer->start == buffer->end;
    buffer->is_dense = is_dense && (is_first || (buffer->is_dense && start == buffer->end));
    buffer->start = is_first || start < buffer->start ? start : buffer->start;
    buffer->end = is_first || end > buffer->end ? end : buffer->end;
}

static Number count_in(const Call *call, const SidePositions *at) {
    if (at->count != ABSENT) {
        return count_of(call, call->args[at->count]);
    }
    return at->size != ABSENT ? (Number)call->args[at->size] : 1;
}

/* Returns the count of a block of a side that has no displacements. */
static Number count_of_block(const Call *call, const Usage *usage, enum Side side, int block) {
    const SidePositions *at = &call->symbol->signature->sides[side];
    if (at->counts == ABSENT) {
        return count_in(call, at);
    }
    /* The one block that MPI_Reduce_scatter receives is this rank's own. */
    return element_of(call, at->counts,
                      usage->sides[side].blocks == 1 ? usage->context->rank : block);
}

/* Adds blocks that follow each other. Returns false if an argument is invalid. */
static bool add_adjacent(Buffer *buffer, const Call *call, const Usage *usage, enum Side side) {
    const SideUsage *used = &usage->sides[side];
    Piece piece = {0};
    if (!find_shape(buffer->type, &piece.shape)) {
        return false;
    }

    bool are_alike = call->symbol->signature->sides[side].counts == ABSENT && !used->missing_blocks;
    int pieces = are_alike ? 1 : used->blocks;
    Number elements = 0;
    for (int block = 0; block < pieces; block++) {
        piece.count = count_of_block(call, usage, side, block) * (are_alike ? used->blocks : 1);
        if (piece.count < 0) {
            return false;
        }
        piece.offset = elements * piece.shape.extent;
        elements += piece.count;
        if (has_block(used, block)) {
            add_piece(buffer, &piece);
            buffer->count = elements;
        }
    }
    return true;
}

/* Adds the blocks of a call such as MPI_Gatherv or MPI_Alltoallw. */
static bool add_displaced(Buffer *buffer, const Call *call, const SidePositions *at,
                          const SideUsage *used) {
    bool has_many_types = at->datatypes != ABSENT;
    if (!may_be_address(call->args[at->displacements]) ||
        (has_many_types && !may_be_address(call->args[at->datatypes]))) {
        return false;
    }

    for (int block = 0; block < used->blocks; block++) {
        Piece piece = {.count = has_block(used, block) ? element_of(call, at->counts, block) : 0};
        if (piece.count == 0) {
            continue;
        }
        Handle type = has_many_types ? ((Handle *)call->args[at->datatypes])[block] : buffer->type;
        if (piece.count < 0 || !find_shape(type, &piece.shape)) {
            return false;
        }
        Number displacement = element_of(call, at->displacements, block);
        piece.offset = has_many_types ? displacement : displacement * piece.shape.extent;
        add_piece(buffer, &piece);
        if (displacement + piece.count > buffer->count) {
            buffer->count = displacement + piece.count;
        }
    }
    if (has_many_types) {
        buffer->count = (Word)buffer->end - (Word)buffer->address;
    }
    return true;
}

/* Adds the part of packed data that the call's other side fills or empties. */
static bool add_packed(Buffer *buffer, const Call *call, enum Side side) {
    const SidePositions *at = &call->symbol->signature->sides[side];
    const SidePositions *data =
        &call->symbol->signature->sides[side == OUTGOING ? INCOMING : OUTGOING];
    Shape element;
    Piece piece;
    if (!may_be_address(call->args[at->position]) || !find_shape(buffer->type, &piece.shape) ||
        !find_shape(call->args[data->datatype], &element)) {
        return false;
    }
    piece.offset = element_of(call, at->position, 0);
    piece.count = count_in(call, data) * element.size;
    buffer->count = piece.offset + piece.count;
    if (piece.offset < 0 || piece.count < 0 || buffer->count > count_in(call, at)) {
        return false;
    }
    add_piece(buffer, &piece);
    return true;
}

bool find_buffer(const Call *call, const Usage *usage, enum Side side, Buffer *buffer) {
    const Signature *signature = call->symbol->signature;
    const SidePositions *at = &signature->sides[side];
    if (at->buffer == ABSENT || !usage->sides[side].is_touched ||
        call->args[at->buffer] == (Word)IN_PLACE ||
        (at->counts != ABSENT && !may_be_address(call->args[at->counts]))) {
        return false;
    }
    *buffer = (Buffer){
        .name = signature->parameters[at->buffer].words,
        .position = at->buffer,
        .address = (const char *)call->args[at->buffer],
        .type = at->datatype != ABSENT ? (Handle)call->args[at->datatype] : mpi.byte,
        .is_written = side == INCOMING,
    };

    bool is_valid;
    if (at->position != ABSENT) {
        is_valid = add_packed(buffer, call, side);
    } else if (at->displacements != ABSENT) {
        is_valid = add_displaced(buffer, call, at, &usage->sides[side]);
    } else {
        is_valid = add_adjacent(buffer, call, usage, side);
    }
    return is_valid && buffer->start < buffer->end;
}

int buffers_of(const Call *call, Buffer buffers[MAX_BUFFERS]) {
    if (!call->symbol->signature->has_buffers) {
        return 0;
    }
    Usage usage;
    find_usage(call, &usage);

    int count = 0;
    for (enum Side side = OUTGOING; side <= COMPARED; side++) {
        Buffer *buffer = &buffers[count];
        if (!find_buffer(call, &usage, side, buffer) || !may_be_address((Word)buffer->start)) {
            continue;
        }
        /* MPI_Sendrecv_replace has one buffer for both sides. MPI_Compare_and_swap may put its
         * result in the place of the compared value, since only its origin buffer must be apart. */
        Buffer *previous = count > 0 ? buffer - 1 : NULL;
        if (previous &&
            (previous->position == buffer->position ||
             (side == COMPARED && previous->is_written && previous->address == buffer->address))) {
            previous->is_written = true;
        } else {
            count++;
        }
    }
    return count;
}
