/* Lists the handles that MPI defines, with their names. */
#pragma once
#include "../arguments/parameters.h"
#pragma GCC visibility push(hidden)

/* These are the groups of datatypes by which the standard says what each reduction applies to. */
enum TypeGroup {
    C_INTEGERS = 1 << 0,
    FORTRAN_INTEGERS = 1 << 1,
    FLOATING_POINT = 1 << 2,
    LOGICALS = 1 << 3,
    COMPLEX_NUMBERS = 1 << 4,
    RAW_BYTES = 1 << 5,
    VALUE_INDEX_PAIRS = 1 << 6,
    /* The standard allows no reduction of characters, but both MPIs take them for integers. */
    CHARACTERS = 1 << 7,
    INTEGERS = C_INTEGERS | FORTRAN_INTEGERS,
};

typedef struct {
    enum HandleKind kind;
    const char *name;
    /* Open MPI's handle is the address of the variable `symbol`, and MPICH's is `number`. */
    const char *symbol;
    uint32_t number;
    /* A datatype belongs to one group, or to none. An operation applies to several. */
    int groups;
    bool is_null;
} Predefined;

/* Puts all of them into the registry. */
void add_predefined_handles(void);

#pragma GCC visibility pop
