/* Finds a function's caller from inside a signal handler.
 *
 * The unwinders of libgcc and libunwind take locks, and crash where a function's unwind table is
 * wrong, as it is for the assembly in BLAS libraries. This one takes no lock and reads only the
 * thread's own stack. It knows the few rules that compilers use, and fails on all others. */
#pragma once
#include "../watch.h"
#include <link.h>
#include <ucontext.h>
#pragma GCC visibility push(hidden)

typedef struct {
    uintptr_t start, end;
} AddressRange;

typedef struct {
    /* This lies within the instruction that is running, which in an outer frame is a call. */
    uintptr_t address;
    uintptr_t stack_pointer, frame_pointer, link_register;
} Registers;

/* The module and the function that hold an address. */
typedef struct {
    const struct link_map *module;
    AddressRange mapping;
    /* These are 0 if the module's unwind table has no entry for the address. */
    uintptr_t function;
    const uint8_t *entry;
} Code;

enum Unwinding { FOUND_CALLER, NO_CALLER, UNKNOWN_CALLER };

/* Returns false if this machine cannot unwind. It must be called before the others. */
bool prepare_unwinding(void);
Code code_at(uintptr_t address);
Registers interrupted_registers(const ucontext_t *context, AddressRange stack);
/* Replaces the registers with those of the caller, if it finds one. */
enum Unwinding step_out(Registers *registers, const Code *code, AddressRange stack);
/* Does the same by searching the stack for a return address into `code`'s module or into
 * `program`. An earlier call may have left that there, so this is only the last resort. */
enum Unwinding guess_caller(Registers *registers, const Code *code, AddressRange program,
                            AddressRange stack);

/* Returns the place from which the call that ends at `address` takes a library's function, or NULL
 * if that is not known. */
const uintptr_t *import_used_by(uintptr_t address);

static inline bool is_within(AddressRange range, uintptr_t address) {
    return address >= range.start && address < range.end;
}

#pragma GCC visibility pop
