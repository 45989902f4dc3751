/* This is the little that the watch needs of an MPI's binary interface. Open MPI has kept it
 * since 3.0, and MPICH and its derivatives since 3.1, so no mpi.h is needed and a node needs no
 * compiler.
 *
 * Every argument of an MPI function fits a register, so all are passed on as words. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

typedef uintptr_t Word;

enum { ANY_TAG = -1, UNDEFINED = -32766 };

enum { THREAD_SINGLE, THREAD_FUNNELED, THREAD_SERIALIZED, THREAD_MULTIPLE };

#ifdef OPEN_MPI

typedef uintptr_t Handle;

typedef struct {
    int source, tag, error, is_cancelled;
    uint64_t bytes;
} Status;

enum { ANY_SOURCE = -1, PROC_NULL = -2, IGNORED_STATUS = 0, IN_PLACE = 1, ERR_UNSUPPORTED = 52 };

enum { INTERCOMM_ROOT = -4, TOPOLOGY_CART = 1, TOPOLOGY_GRAPH = 2, TOPOLOGY_DIST_GRAPH = 3 };

enum { TAG_UB_KEY = 0, ORDER_C = 0, ORDER_FORTRAN = 1, LOCK_EXCLUSIVE = 1, LOCK_SHARED = 2 };

enum {
    MODE_NOCHECK = 1,
    MODE_NOPRECEDE = 2,
    MODE_NOPUT = 4,
    MODE_NOSTORE = 8,
    MODE_NOSUCCEED = 16
};

#define LIBRARY_SYMBOL "ompi_mpi_comm_world"
/* A predefined handle is the address of a variable here, and a number in MPICH. */
#define PREDEFINED(symbol, number) ((Handle)find_variable("ompi_" symbol))

static inline int64_t bytes_of(const Status *status) {
    return status->bytes;
}

static inline bool was_cancelled(const Status *status) {
    return status->is_cancelled;
}

static inline bool may_be_type(Handle type) {
    return type >= 4096;
}

static inline bool may_be_group(Handle group) {
    return group >= 4096;
}

#else

typedef uint32_t Handle;

typedef struct {
    uint32_t low_bytes, high_bytes_and_cancelled;
    int source, tag, error;
} Status;

enum { ANY_SOURCE = -2, PROC_NULL = -1, IGNORED_STATUS = 1, IN_PLACE = -1, ERR_UNSUPPORTED = 44 };

enum { INTERCOMM_ROOT = -3, TOPOLOGY_GRAPH = 1, TOPOLOGY_CART = 2, TOPOLOGY_DIST_GRAPH = 3 };

enum {
    TAG_UB_KEY = 0x64400001,
    ORDER_C = 56,
    ORDER_FORTRAN = 57,
    LOCK_EXCLUSIVE = 234,
    LOCK_SHARED = 235
};

enum {
    MODE_NOCHECK = 1024,
    MODE_NOSTORE = 2048,
    MODE_NOPUT = 4096,
    MODE_NOPRECEDE = 8192,
    MODE_NOSUCCEED = 16384
};

#define LIBRARY_SYMBOL "MPIR_Dup_fn"
#define PREDEFINED(symbol, number) ((Handle)(number))

static inline int64_t bytes_of(const Status *status) {
    return (int64_t)(status->high_bytes_and_cancelled >> 1) << 32 | status->low_bytes;
}

static inline bool was_cancelled(const Status *status) {
    return status->high_bytes_and_cancelled & 1;
}

static inline bool may_be_type(Handle type) {
    /* The top two bits of a handle are 0 if it is invalid, and the next four give its kind of
     * object. */
    enum { DATATYPE_KIND = 3 };

    return ((type >> 26) & 0xf) == DATATYPE_KIND && (type >> 30) != 0;
}

static inline bool may_be_group(Handle group) {
    enum { GROUP_KIND = 2 };

    return ((group >> 26) & 0xf) == GROUP_KIND && (group >> 30) != 0;
}

#endif
