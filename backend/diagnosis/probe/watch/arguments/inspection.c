/* Checks each argument of a call against its role. */
#include "inspection.h"
#include <stdarg.h>
#include <stdio.h>

static bool take_verdict(Inspection *inspection, enum Verdict verdict, const char *advice) {
    if (verdict <= inspection->verdict) {
        return false;
    }
    inspection->verdict = verdict;
    inspection->advice = advice;
    inspection->other_place = (Place){0};
    return true;
}

COLD bool flag_call(Inspection *inspection, enum Verdict verdict, const char *advice,
                    const char *message, ...) {
    if (!take_verdict(inspection, verdict, advice)) {
        return false;
    }
    va_list values;
    va_start(values, message);
    vsnprintf(inspection->message, MAX_SENTENCE, message, values);
    va_end(values);
    return true;
}

COLD bool flag_argument(Inspection *inspection, enum Verdict verdict, const char *advice,
                        const char *message, ...) {
    if (!take_verdict(inspection, verdict, advice)) {
        return false;
    }
    int length = snprintf(inspection->message, MAX_SENTENCE, "called %s{here} with ",
                          inspection->call->symbol->function->name);
    va_list values;
    va_start(values, message);
    vsnprintf(inspection->message + length, MAX_SENTENCE - length, message, values);
    va_end(values);
    return true;
}

COLD Words valid_ranks(int size, const char *owner) {
    Words words;
    const char *of = owner ? " of " : "";
    owner = owner ? owner : "";
    if (size == 0) {
        snprintf(words.text, sizeof words.text, "%s is empty", owner);
    } else if (size == 1) {
        snprintf(words.text, sizeof words.text, "the only rank%s%s is 0", of, owner);
    } else {
        snprintf(words.text, sizeof words.text, "the ranks%s%s are 0 to %d", of, owner, size - 1);
    }
    return words;
}

COLD Words valid_peers(const Inspection *inspection) {
    const Context *context = inspection->usage.context;
    const char *owner = "that communicator";
    if (context->handle == mpi.world) {
        owner = NULL;
    } else if (context->is_inter) {
        owner = "the remote group";
    } else if (parameter_at(inspection, inspection->call->symbol->signature->context)->kind ==
               WINDOW_HANDLE) {
        owner = "the window";
    }
    return valid_ranks(context->peers.size, owner);
}

Number number_at(const Inspection *inspection, int position) {
    Word argument = inspection->args[position];
    switch (parameter_at(inspection, position)->role) {
    case ROLE_SIZE:
        return argument;
    case ROLE_COUNT:
    case ROLE_UNIT:
        return count_of(inspection->call, argument);
    default:
        return (int)argument;
    }
}

static COLD void flag_pointer(Inspection *inspection, int position, const char *need) {
    Word address = inspection->args[position];
    const char *name = name_at(inspection, position);
    if (address == 0) {
        flag_argument(inspection, DOUBTFUL, NULL, "%s = NULL, but it must be %s.", name, need);
    } else {
        flag_argument(inspection, DOUBTFUL, "An & may be missing.", "%s = %ld, but it must be %s.",
                      name, (long)address, need);
    }
}

bool check_pointer(Inspection *inspection, int position) {
    if (may_be_address(inspection->args[position])) {
        return true;
    }
    switch (parameter_at(inspection, position)->role) {
    case ROLE_STATUS:
        flag_pointer(inspection, position, "the address of an MPI_Status, or MPI_STATUS_IGNORE");
        break;
    case ROLE_STATUSES:
        flag_pointer(inspection, position, "an array of MPI_Status, or MPI_STATUSES_IGNORE");
        break;
    case ROLE_ANY_ARRAY:
    case ROLE_ARRAY:
    case ROLE_BLOCK_LENGTHS:
    case ROLE_PART_TYPES:
    case ROLE_COUNTS:
    case ROLE_DISPLACEMENTS:
    case ROLE_WIDE_DISPLACEMENTS:
    case ROLE_DATATYPES:
        flag_pointer(inspection, position, "an array");
        break;
    default:
        flag_pointer(inspection, position, "the address of a variable");
    }
    return false;
}

static void check_at_least(Inspection *inspection, int position, int least) {
    Number value = number_at(inspection, position);
    if (value < least) {
        flag_argument(inspection, INVALID, NULL, "%s = %ld, but it must be %d or more.",
                      name_at(inspection, position), value, least);
    }
}

static void check_array(Inspection *inspection, int position) {
    const Parameter *parameter = parameter_at(inspection, position);
    Number length = number_at(inspection, parameter->length);
    bool is_ignored =
        parameter->role == ROLE_STATUSES && inspection->args[position] == IGNORED_STATUS;
    if (length <= 0 || is_ignored || !check_pointer(inspection, position)) {
        return;
    }

    if (parameter->role == ROLE_PART_TYPES) {
        for (int i = 0; i < length; i++) {
            check_handle(inspection, position, i, INVALID);
        }
    } else if (parameter->role == ROLE_BLOCK_LENGTHS) {
        for (int i = 0; i < length; i++) {
            Number block_length = element_of(inspection->call, position, i);
            if (block_length < 0) {
                flag_argument(inspection, INVALID, NULL, "%s[%d] = %ld, but it must be 0 or more.",
                              parameter->name, i, block_length);
            }
        }
    }
}

static void check_address(Inspection *inspection, int position) {
    bool is_ignored = inspection->args[position] == IGNORED_STATUS;
    switch (parameter_at(inspection, position)->role) {
    case ROLE_FREED_HANDLE:
    case ROLE_COMMITTED_HANDLE:
        check_freed_handle(inspection, position);
        break;
    case ROLE_NEW_HANDLE:
        check_supply(inspection, position);
        check_pointer(inspection, position);
        break;
    case ROLE_STATUS:
        if (!is_ignored) {
            check_pointer(inspection, position);
        }
        break;
    case ROLE_FILLED_STATUS:
        if (is_ignored) {
            flag_argument(inspection, INVALID, NULL,
                          "MPI_STATUS_IGNORE, but it needs the status that a receive or a probe "
                          "has filled in.");
        }
        check_pointer(inspection, position);
        break;
    case ROLE_COPIED_TYPE:
    case ROLE_BORROWED_HANDLE:
    case ROLE_POSITION:
    case ROLE_POINTER:
        check_pointer(inspection, position);
        break;
    case ROLE_ARRAY:
    case ROLE_STATUSES:
    case ROLE_BLOCK_LENGTHS:
    case ROLE_PART_TYPES:
        check_array(inspection, position);
        break;
    default:
        break;
    }
}

/* The parameters that describe a side's data are left to `check_side`. */
static void check_role(Inspection *inspection, int position) {
    const Parameter *parameter = parameter_at(inspection, position);
    switch (parameter->role) {
    case ROLE_COUNT:
    case ROLE_SIZE:
    case ROLE_LENGTH:
        if (!parameter->sides) {
            check_at_least(inspection, position, 0);
        }
        break;
    case ROLE_POSITIVE:
    case ROLE_UNIT:
        check_at_least(inspection, position, 1);
        break;
    case ROLE_PEER:
        check_peer(inspection, position);
        break;
    case ROLE_TAG:
        check_tag(inspection, position);
        break;
    case ROLE_ROOT:
        check_root(inspection, position);
        break;
    case ROLE_MEMBER:
        check_member(inspection, position);
        break;
    case ROLE_HANDLE:
        check_handle(inspection, position, ABSENT, INVALID);
        break;
    default:
        check_address(inspection, position);
    }
}

void inspect(Inspection *inspection, const Call *call) {
    const Signature *signature = call->symbol->signature;
    inspection->call = call;
    inspection->args = call->args;
    inspection->verdict = SOUND;
    inspection->is_ignored_error = false;
    inspection->usage.context = NULL;
    if (signature->count == 0) {
        return;
    }

    /* The other arguments mean nothing without a valid communicator. */
    if (signature->context != ABSENT) {
        check_handle(inspection, signature->context, ABSENT, INVALID);
        if (inspection->verdict == INVALID) {
            return;
        }
    }
    find_usage(call, &inspection->usage);
    for (int position = 0; position < signature->count; position++) {
        if (position != signature->context) {
            check_role(inspection, position);
        }
    }
    for (enum Side side = 0; signature->has_buffers && side < SIDES; side++) {
        check_side(inspection, side);
    }
    if (signature->reduction != ABSENT) {
        check_reduction(inspection, signature->reduction);
    }
    if (signature->check && inspection->verdict == SOUND) {
        signature->check(inspection);
    }
}
