/* Remembers the function behind each operation that the program has made with MPI_Op_create. */
#include "collectives.h"

enum { SLOTS = 64 };

/* A handle that is used again overwrites its slot, so MPI_Op_free need not be followed. */
static struct {
    Handle handle;
    Number function;
} known[SLOTS];

static Number program_hash;

/* Returns a number that is alike on all ranks that run the same program. Returns 0 for a function
 * of a library, which may stand for any operation, as those of mpi4py do. */
static Number identity_of(Word function, bool commutes) {
    Module module = module_of((const void *)function);
    if (*module.path || !module.end) {
        return 0;
    }
    if (!program_hash && *program_path()) {
        program_hash = hash_text(program_path());
    }
    return program_hash ? 2 * (function - module.base) + commutes : 0;
}

int watch_operation_creation(Call *call) {
    enum { FUNCTION, COMMUTES, OPERATION };

    int error = call_real(call);
    if (!error) {
        Handle handle = *(const Handle *)call->args[OPERATION];
        __auto_type slot = &known[mix(0, handle) % SLOTS];
        /* This call may come from a callback, where the record must not be locked. */
        slot->handle = 0;
        atomic_thread_fence(memory_order_release);
        slot->function = identity_of(call->args[FUNCTION], (int)call->args[COMMUTES] != 0);
        atomic_thread_fence(memory_order_release);
        slot->handle = handle;
    }
    return error;
}

void name_own_reduction(Step *step, Handle operation) {
    __auto_type slot = &known[mix(0, operation) % SLOTS];
    if (slot->handle == operation) {
        step->reduction_program = program_hash;
        step->reduction_function = slot->function;
    }
}
