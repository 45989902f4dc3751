/* Checks that an operation fits its call and its datatype. */
#include "../checks/datatypes.h"
#include "inspection.h"
#include "own_checks.h"

static const char *words_for(int groups) {
    if (groups & VALUE_INDEX_PAIRS) {
        return "pairs of a value and an index, such as MPI_DOUBLE_INT or MPI_2INT";
    }
    if (groups & RAW_BYTES) {
        return "integers and MPI_BYTE";
    }
    if (groups & LOGICALS) {
        return "C's integers and logical types";
    }
    return groups & COMPLEX_NUMBERS ? "integers, floating-point numbers and complex numbers"
                                    : "integers and floating-point numbers";
}

/* Returns whether MPIs commonly define the operation for the type, although the standard does not.
 */
static bool is_extension(int operation_groups, int type_group) {
    if (type_group == CHARACTERS) {
        return operation_groups & C_INTEGERS;
    }
    return operation_groups & LOGICALS && type_group & (FORTRAN_INTEGERS | FLOATING_POINT);
}

static void check_operand(Inspection *inspection, const Predefined *operation, Handle type,
                          enum Verdict worst) {
    HandleFacts facts = use_handle(type);
    if (facts.state != LIVE_HANDLE || facts.kind != DATATYPE_HANDLE) {
        return;
    }
    if (facts.predefined && !(facts.predefined->groups & operation->groups)) {
        bool is_tolerated = is_extension(operation->groups, facts.predefined->groups);
        flag_argument(inspection, is_tolerated ? DOUBTFUL : worst, NULL,
                      "%s on %s, but %s works only on %s.", operation->name, facts.predefined->name,
                      operation->name, words_for(operation->groups));
    }
    /* An accumulation applies to the elements of a derived type, which a reduction does not. Some
     * MPIs let one pass that holds a single element. */
    if (!facts.predefined && inspection->call->symbol->signature->flow != FLOW_ONE_SIDED) {
        flag_argument(inspection, DOUBTFUL,
                      "Reduce the elements with their own datatype, or define an operation with "
                      "MPI_Op_create.",
                      "%s on %s, but %s works only on predefined datatypes.", operation->name,
                      type_name(type).text, operation->name);
    }
}

/* Returns the side whose datatype the operation applies to, or SIDES if this rank has none. */
static enum Side operand_side(const Inspection *inspection) {
    if (inspection->call->symbol->signature->flow == FLOW_ONE_SIDED) {
        return REMOTE;
    }
    if (inspection->usage.sides[OUTGOING].is_used) {
        return OUTGOING;
    }
    return inspection->usage.sides[INCOMING].is_used ? INCOMING : SIDES;
}

void check_reduction(Inspection *inspection, int position) {
    const Signature *signature = inspection->call->symbol->signature;
    enum Side side = operand_side(inspection);
    if (side == SIDES) {
        return;
    }
    const SidePositions *at = &signature->sides[side];
    bool is_empty = at->count != ABSENT && number_at(inspection, at->count) == 0;
    enum Verdict worst = is_empty || !inspection->usage.sides[side].is_touched ? DOUBTFUL : INVALID;
    HandleFacts facts = check_handle(inspection, position, ABSENT, worst);
    const Predefined *operation = facts.predefined;

    if (operation && operation->groups) {
        check_operand(inspection, operation, inspection->args[at->datatype], worst);
    } else if (signature->flow != FLOW_ONE_SIDED) {
        if (operation) {
            flag_argument(inspection, worst, NULL,
                          "op = %s, but that is only for one-sided calls. A reduction needs an "
                          "operation such as MPI_SUM.",
                          operation->name);
        }
    } else if (!operation && facts.state == LIVE_HANDLE) {
        flag_argument(inspection, worst, NULL,
                      "an operation of its own, but a one-sided call takes only predefined ones, "
                      "such as MPI_SUM.");
    } else if ((Handle)inspection->args[position] == mpi.no_op &&
               signature->sides[INCOMING].buffer == ABSENT) {
        flag_argument(inspection, worst, NULL,
                      "op = MPI_NO_OP, but that is only for the calls that fetch a result, such as "
                      "MPI_Get_accumulate.");
    }
}

static Handle atomic_type(const Inspection *inspection) {
    return inspection->args[inspection->call->symbol->signature->sides[REMOTE].datatype];
}

void check_fetch(Inspection *inspection) {
    HandleFacts facts = use_handle(atomic_type(inspection));
    if (facts.state == LIVE_HANDLE && !facts.predefined) {
        flag_argument(inspection, INVALID, NULL, "%s, but it takes only predefined datatypes.",
                      type_name(atomic_type(inspection)).text);
    }
}

void check_swap(Inspection *inspection) {
    const Predefined *type = use_handle(atomic_type(inspection)).predefined;
    if (type && !(type->groups & (INTEGERS | LOGICALS | RAW_BYTES | CHARACTERS))) {
        flag_argument(inspection, INVALID, NULL,
                      "datatype = %s, but it takes only integers, logical types and MPI_BYTE.",
                      type->name);
    }
    check_fetch(inspection);
}
