/* Finds the description of a function, and works out its signature. */
#include "notation.h"
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Returns the row that lists the first `length` characters of `name`, in any case. */
static const Description *row_in(const Description *table, const char *name, size_t length) {
    for (const Description *row = table; row->names; row++) {
        for (const char *listed = row->names; *listed; listed += strspn(listed, " ")) {
            size_t listed_length = strcspn(listed, " ");
            if (listed_length == length && strncasecmp(listed, name, length) == 0) {
                return row;
            }
            listed += listed_length;
        }
    }
    return NULL;
}

static const Description *row_of(const char *name, size_t length) {
    const Description *row = row_in(COMMUNICATION_FUNCTIONS, name, length);
    return row ? row : row_in(OBJECT_FUNCTIONS, name, length);
}

/* Returns the ending "_init" of a persistent function's name, or NULL for another function. */
static const char *persistent_ending(const char *name) {
    const char *ending = strrchr(name, '_');
    return ending && strcmp(ending, "_init") == 0 ? ending : NULL;
}

static const Description *description_of(const Function *function) {
    const char *name = function->name + strlen("MPI_");
    size_t length = strlen(name);
    const Description *row = row_of(name, length);
    if (row) {
        return row;
    }

    const char *ending = persistent_ending(name);
    if (ending) {
        return row_of(name, ending - name);
    }
    return name[0] == 'I' ? row_of(name + 1, length - 1) : NULL;
}

/* Returns where a side keeps the position of a parameter with this role, if it does. */
static int *position_for(SidePositions *side, enum Role role) {
    switch (role) {
    case ROLE_BUFFER:
        return &side->buffer;
    case ROLE_COUNT:
        return &side->count;
    case ROLE_COUNTS:
        return &side->counts;
    case ROLE_DISPLACEMENTS:
    case ROLE_WIDE_DISPLACEMENTS:
        return &side->displacements;
    case ROLE_DATATYPE:
        return &side->datatype;
    case ROLE_DATATYPES:
        return &side->datatypes;
    case ROLE_PEER:
        return &side->peer;
    case ROLE_SIZE:
        return &side->size;
    case ROLE_POSITION:
        return &side->position;
    case ROLE_POINTER:
        return &side->message;
    default:
        return NULL;
    }
}

static void add_parameter(Signature *signature, Parameter parameter) {
    int position = signature->count++;
    signature->parameters[position] = parameter;
    for (int side = 0; side < SIDES; side++) {
        int *kept = position_for(&signature->sides[side], parameter.role);
        if (kept && parameter.sides & (1 << side)) {
            *kept = position;
        }
    }

    switch (parameter.role) {
    case ROLE_BUFFER:
        signature->has_buffers = true;
        break;
    case ROLE_ROOT:
        signature->root = position;
        break;
    case ROLE_REDUCTION:
        signature->reduction = position;
        break;
    case ROLE_HANDLE:
        if (signature->context == ABSENT &&
            (parameter.kind == COMMUNICATOR_HANDLE || parameter.kind == WINDOW_HANDLE)) {
            signature->context = position;
        }
        break;
    case ROLE_NEW_HANDLE:
    case ROLE_FREED_HANDLE:
    case ROLE_COMMITTED_HANDLE:
    case ROLE_COPIED_TYPE:
    case ROLE_BORROWED_HANDLE:
    case ROLE_BORROWED_PARTS:
        signature->changes_handles = true;
        signature->is_indirect = true;
        break;
    case ROLE_ARRAY:
    case ROLE_ANY_ARRAY:
        signature->is_indirect |= signature->check != NULL;
        break;
    case ROLE_COUNTS:
    case ROLE_POSITION:
        signature->is_indirect = true;
        break;
    default:
        break;
    }
}

COLD const Signature *signature_of(const Function *function) {
    static const Signature NO_SIGNATURE = {.context = ABSENT, .root = ABSENT, .reduction = ABSENT};
    const Description *row = description_of(function);
    Signature *signature = row ? malloc(sizeof *signature) : NULL;
    if (!signature) {
        return &NO_SIGNATURE;
    }

    *signature = NO_SIGNATURE;
    memset(signature->sides, ABSENT, sizeof signature->sides);
    signature->flow = row->flow;
    signature->check = row->check;
    for (int i = 0; i < function->arity && row->parameters[i].name; i++) {
        add_parameter(signature, row->parameters[i]);
    }
    if (function->arity - signature->count == 2) {
        add_parameter(signature, (Parameter)HINTS);
    }
    if (function->arity - signature->count == 1) {
        bool is_persistent = persistent_ending(function->name) != NULL;
        add_parameter(signature,
                      is_persistent ? (Parameter)PERSISTENT_REQUEST : (Parameter)NEW_REQUEST);
    }
    return signature;
}
