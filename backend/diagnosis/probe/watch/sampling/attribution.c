/* Walks out from an interrupted instruction to the user's own code, and says what the thread was
 * doing. This runs in a signal handler. */
#include "sampler.h"
#include <dlfcn.h>
#include <limits.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

enum { MAX_FRAMES = 48, MAX_GUESSES = 8 };

/* BASIC modules are those that all others call, such as the C library. */
enum ModuleKind { USERS_OWN, BASIC, OPENMP, INTERPRETER, LIBRARY };

static const char *own_path;
static Code program, probe, interpreter;
static uintptr_t yield_function;

void prepare_attribution(void) {
    own_path = program_path();
    program = code_at(getauxval(AT_ENTRY));
    probe = code_at((uintptr_t)prepare_attribution);
    interpreter = code_at(prepare_python_lines());
    yield_function = (uintptr_t)dlsym(RTLD_NEXT, "sched_yield");
}

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* The watcher looks up lines in the same places (backend/launch/src/inside/locate.rs). */
bool is_users_path(const char *path) {
    if (strstr(path, "/site-packages/") || strstr(path, "/lib/python3")) {
        return false;
    }
    return path[0] != '/' || starts_with(path, "/job/") || starts_with(path, "/home/") ||
           starts_with(path, "/groups/") || starts_with(path, "/tmp/");
}

static const char *path_of(const Code *code) {
    return code->module == program.module ? own_path : code->module->l_name;
}

static bool is_one_of(const char *path, const char *const *prefixes) {
    const char *slash = strrchr(path, '/');
    for (; *prefixes; prefixes++) {
        if (starts_with(slash ? slash + 1 : path, *prefixes)) {
            return true;
        }
    }
    return false;
}

static enum ModuleKind kind_of(const Code *code) {
    static const char *const BASIC_NAMES[] = {"libc.so",  "libm.so",  "linux-vdso",
                                              "ld-linux", "libasan.", NULL};
    static const char *const OPENMP_NAMES[] = {"libgomp", "libomp.", "libiomp", NULL};

    const char *path = path_of(code);
    if (code->module == interpreter.module) {
        return INTERPRETER;
    }
    if (code->module == program.module) {
        return starts_with(path, "/usr/") || starts_with(path, "/environment/") ? LIBRARY
                                                                                : USERS_OWN;
    }
    if (code->module == probe.module || is_one_of(path, BASIC_NAMES)) {
        return BASIC;
    }
    if (is_one_of(path, OPENMP_NAMES)) {
        return OPENMP;
    }
    return is_users_path(path) ? USERS_OWN : LIBRARY;
}

/* What a walk has found. Each `Code` has no module if there was no such frame. */
typedef struct {
    /* The frame that was interrupted, and the innermost in a LIBRARY. */
    Code innermost, in_library;
    /* The innermost frame of the user's, its address, and the function that it had called. */
    Code own, callee;
    uintptr_t own_address;
    bool is_spinning, is_in_python;
} Walk;

static Walk walk_out(Registers registers, AddressRange stack) {
    Code code = code_at(registers.address);
    Walk walk = {.innermost = code};
    int guesses = 0;
    for (int frames = 0; code.module && frames < MAX_FRAMES; frames++) {
        enum ModuleKind kind = kind_of(&code);
        if (kind == USERS_OWN) {
            walk.own = code;
            walk.own_address = registers.address;
            break;
        }
        /* OpenMP's runtime does little but wait, unless it has called a library to work. */
        walk.is_spinning = kind == OPENMP && !walk.in_library.module;
        walk.is_in_python = kind == INTERPRETER;
        if (walk.is_spinning || walk.is_in_python) {
            break;
        }
        if (kind == LIBRARY && !walk.in_library.module) {
            walk.in_library = code;
        }
        walk.callee = code;

        enum Unwinding result = step_out(&registers, &code, stack);
        if (result == UNKNOWN_CALLER && guesses++ < MAX_GUESSES) {
            result = guess_caller(&registers, &code, program.mapping, stack);
        }
        if (result != FOUND_CALLER) {
            break;
        }
        code = code_at(registers.address);
    }
    return walk;
}

enum Activity find_spot(const ucontext_t *context, AddressRange stack, Spot *spot) {
    Walk walk = walk_out(interrupted_registers(context, stack), stack);
    if (!walk.innermost.module) {
        /* The code was made at run time, as Java's is. */
        return COMPUTING;
    }
    if (walk.is_spinning || walk.innermost.function == yield_function) {
        return SPINNING;
    }
    if (walk.innermost.module == probe.module && !has_used_file && !is_in_file_call) {
        return IN_PROBE;
    }

    if (walk.own.module) {
        spot->module = path_of(&walk.own);
        spot->address = walk.own_address - walk.own.module->l_addr;
        spot->callee = walk.callee;
        spot->call = walk.own_address;
    } else if (walk.is_in_python && find_python_line(&spot->python)) {
        spot->module = spot->python.file;
        spot->callee = walk.in_library;
    } else {
        spot->callee = walk.in_library.module ? walk.in_library : walk.innermost;
        spot->module = path_of(&spot->callee);
        spot->is_installed = true;
    }
    return COMPUTING;
}
