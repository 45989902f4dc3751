/* Describes the parameters of MPI's functions: what the standard calls each, and what it is for.
 * The checks of arguments and of buffers work from these descriptions. */
#pragma once
#include "../watch.h"
#pragma GCC visibility push(hidden)

enum { MAX_PARAMETERS = 13, ABSENT = -1 };

enum HandleKind {
    COMMUNICATOR_HANDLE,
    DATATYPE_HANDLE,
    GROUP_HANDLE,
    OPERATION_HANDLE,
    WINDOW_HANDLE,
    FILE_HANDLE,
    INFO_HANDLE,
    /* Only persistent requests count as handles. */
    REQUEST_HANDLE,
    HANDLE_KINDS
};

enum Role {
    /* The parameter may have any value, or the function's own check looks at it. */
    ROLE_ANY,

    /* These describe the data of one side of a call. */
    ROLE_BUFFER,
    ROLE_COUNT,
    ROLE_COUNTS,
    ROLE_DISPLACEMENTS,
    /* These displacements are of the type MPI_Aint, even in the form without large counts. */
    ROLE_WIDE_DISPLACEMENTS,
    ROLE_DATATYPE,
    ROLE_DATATYPES,
    ROLE_PEER,
    ROLE_TAG,
    /* An MPI_Aint or an MPI_Offset that is not negative. */
    ROLE_SIZE,
    /* The address of an offset into packed data. */
    ROLE_POSITION,

    ROLE_ROOT,
    ROLE_REDUCTION,
    /* A rank of the call's communicator. */
    ROLE_MEMBER,
    /* An int that is not negative, even in the form with large counts. */
    ROLE_LENGTH,
    ROLE_POSITIVE,
    /* The unit of a window's displacements, which is an MPI_Aint in the form with large counts. */
    ROLE_UNIT,

    ROLE_HANDLE,
    /* These are the addresses of handles. */
    ROLE_NEW_HANDLE,
    ROLE_FREED_HANDLE,
    ROLE_COMMITTED_HANDLE,
    /* The new datatype is committed if the first argument is. */
    ROLE_COPIED_TYPE,
    /* The handle need not be freed, or MPIs differ in whether it is a new one. */
    ROLE_BORROWED_HANDLE,
    /* An array that gets the datatypes from which the first argument was made. */
    ROLE_BORROWED_PARTS,

    /* An address that MPI reads or writes through. */
    ROLE_POINTER,
    ROLE_STATUS,
    /* A status that MPI reads, and that therefore cannot be MPI_STATUS_IGNORE. */
    ROLE_FILLED_STATUS,
    /* An array that only the function's own check knows the length of. */
    ROLE_ANY_ARRAY,
    /* These are arrays whose length is the argument at `length`. */
    ROLE_ARRAY,
    ROLE_STATUSES,
    ROLE_BLOCK_LENGTHS,
    ROLE_PART_TYPES,
};

/* A call moves data on up to four sides. MPI reads the buffers of the OUTGOING and COMPARED sides,
 * and writes to that of the INCOMING one. The REMOTE side is the target of a one-sided call. */
enum Side { OUTGOING, INCOMING, COMPARED, REMOTE, SIDES };

/* This says on which ranks each side matters, and how many blocks it has. */
enum Flow {
    /* Each side is one block. */
    FLOW_PLAIN,
    FLOW_ONE_SIDED,
    FLOW_BROADCAST,
    FLOW_GATHER,
    FLOW_SCATTER,
    FLOW_REDUCE,
    FLOW_ALL_GATHER,
    FLOW_ALL_TO_ALL,
    FLOW_ALL_REDUCE,
    FLOW_SCAN,
    FLOW_EXCLUSIVE_SCAN,
    FLOW_REDUCE_SCATTER,
    FLOW_NEIGHBOR_GATHER,
    FLOW_NEIGHBOR_ALL_TO_ALL,
};

typedef struct {
    const char *name;
    enum Role role;
    /* This has a bit for each side that the parameter describes. */
    int sides;
    enum HandleKind kind;
    int length;
    /* The words for a buffer in a sentence. */
    const char *words;
} Parameter;

typedef struct Inspection Inspection;
/* Checks what the roles cannot express. It runs only if every argument fits its role. */
typedef void OwnCheck(Inspection *);

/* One row describes several functions. It also describes the nonblocking and persistent forms of
 * each that have no row of their own, which add a request, or an info and a request. */
typedef struct {
    /* These are the functions' names without "MPI_", with a space between them. */
    const char *names;
    Parameter parameters[MAX_PARAMETERS];
    enum Flow flow;
    OwnCheck *check;
} Description;

/* Both tables end in a row without names. */
extern const Description COMMUNICATION_FUNCTIONS[], OBJECT_FUNCTIONS[];

/* The positions of the parameters that describe one side. Any may be ABSENT. */
typedef struct {
    int buffer, count, counts, displacements, datatype, datatypes, peer, size, position, message;
} SidePositions;

/* The description of one function, with the positions of its parameters worked out. */
struct Signature {
    int count;
    Parameter parameters[MAX_PARAMETERS];
    enum Flow flow;
    OwnCheck *check;
    SidePositions sides[SIDES];
    /* The first communicator or window is the one that ranks refer to. */
    int context, root, reduction;
    bool has_buffers;
    /* The function makes, commits or frees a handle. */
    bool changes_handles;
    /* The checks read memory behind the arguments, so equal arguments do not make an equal call. */
    bool is_indirect;
};

/* Returns the signature of a function. One that is not described has no parameters. */
const Signature *signature_of(const Function *function);

#pragma GCC visibility pop
