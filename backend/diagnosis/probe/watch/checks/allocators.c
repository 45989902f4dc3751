/* Stands in for malloc and its kin, to learn the sizes of the blocks that the program asks for.
 *
 * Blocks are followed only if every allocation goes to the C library through these functions. Under
 * AddressSanitizer or another allocator, each function just jumps to the real one. */
#include "allocators.h"
#include "heap.h"
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

/* A frame of the probe's would hide the program's line from AddressSanitizer's reports. */
#define JUMPS_ON __attribute__((optimize("optimize-sibling-calls")))
#define CALLER __builtin_return_address(0)

/* A line of the program has its first blocks followed, and after those only its large ones, whose
 * use costs far more than following them does. */
enum { BLOCKS_PER_SITE = 100, LARGE_BYTES = 64 << 10, SITE_SLOTS = 4096 };

static struct {
    void *(*malloc)(size_t);
    void *(*calloc)(size_t, size_t);
    void *(*realloc)(void *, size_t);
    void (*free)(void *);
    void *(*memalign)(size_t, size_t);
    void *(*aligned_alloc)(size_t, size_t);
    int (*posix_memalign)(void **, size_t, size_t);
    void *(*valloc)(size_t);
    void *(*pvalloc)(size_t);
    size_t (*malloc_usable_size)(void *);
} real;

static bool is_following;

typedef struct {
    uintptr_t start, size;
} Code;

/* The code of the program's own executable, and that of C++'s new. */
static Code program, operator_new;

/* The loader and other libraries allocate before any constructor of the probe has run. Returns
 * false if it is the search itself that allocates, which copes with getting nothing. */
static COLD bool find_allocator(void) {
    static THREAD_LOCAL volatile bool is_searching;
    if (is_searching) {
        return false;
    }
    is_searching = true;
#define FIND(name) real.name = dlsym(RTLD_NEXT, #name)
    FIND(malloc);
    FIND(calloc);
    FIND(realloc);
    FIND(free);
    FIND(memalign);
    FIND(aligned_alloc);
    FIND(posix_memalign);
    FIND(valloc);
    FIND(pvalloc);
    FIND(malloc_usable_size);
    is_searching = false;
    return true;
}

#define IS_FOUND(name) (real.name || find_allocator())

/* The first module is the program. */
static int find_program(struct dl_phdr_info *module, size_t size, void *unused) {
    (void)size;
    (void)unused;
    for (int i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *part = &module->dlpi_phdr[i];
        if (part->p_type == PT_LOAD && (part->p_flags & PF_X)) {
            program = (Code){module->dlpi_addr + part->p_vaddr, part->p_memsz};
        }
    }
    return 1;
}

/* Returns whether a call of `name` from anywhere comes to the probe, and from there to the C
 * library. */
static bool passes_through(const char *name) {
    return module_of(dlsym(RTLD_DEFAULT, name)).base == module_of(passes_through).base &&
           strstr(module_of(dlsym(RTLD_NEXT, name)).path, "/libc.so");
}

static void find_operator_new(void) {
    const void *start = dlsym(RTLD_DEFAULT, "_Znwm");
    Dl_info info;
    const ElfW(Sym) *symbol = NULL;
    if (start && dladdr1(start, &info, (void **)&symbol, RTLD_DL_SYMENT) && symbol) {
        operator_new = (Code){(uintptr_t)start, symbol->st_size};
    }
    /* The program must not take a failed search for one of its own. */
    dlerror();
}

__attribute__((constructor)) static void begin_following(void) {
    dl_iterate_phdr(find_program, NULL);
    find_operator_new();
    is_following = passes_through("malloc") && passes_through("realloc") && passes_through("free");
}

static bool is_worth_following(size_t size, const void *caller) {
    static _Atomic uint8_t blocks_of_site[SITE_SLOTS];
    uintptr_t site = (uintptr_t)caller;
    if (site - operator_new.start < operator_new.size) {
        /* Who has called new cannot be seen from here, so each size counts as a line. */
        site = size;
    } else if (site - program.start >= program.size) {
        return false;
    }

    _Atomic uint8_t *count = &blocks_of_site[mix(SEED, site) % SITE_SLOTS];
    if (atomic_load_explicit(count, memory_order_relaxed) >= BLOCKS_PER_SITE) {
        return size >= LARGE_BYTES;
    }
    ++*count;
    return true;
}

/* Notes what an allocation has returned, and returns that. */
static void *allocated(void *start, size_t size, const void *caller) {
    if (start) {
        note_reuse(start, size);
        if (is_worth_following(size, caller)) {
            remember_block(start, size);
        }
    }
    return start;
}

/* Defines a function that returns a new block of `size` bytes. */
#define ALLOCATOR(name, parameters, arguments, size)             \
    HOT JUMPS_ON void *name parameters {                         \
        if (is_following)                                        \
            return allocated(real.name arguments, size, CALLER); \
        return IS_FOUND(name) ? real.name arguments : NULL;      \
    }
ALLOCATOR(malloc, (size_t size), (size), size)
ALLOCATOR(calloc, (size_t count, size_t size), (count, size), (count * size))
ALLOCATOR(memalign, (size_t alignment, size_t size), (alignment, size), size)
ALLOCATOR(aligned_alloc, (size_t alignment, size_t size), (alignment, size), size)
ALLOCATOR(valloc, (size_t size), (size), size)

JUMPS_ON void *pvalloc(size_t size) {
    void *start = IS_FOUND(pvalloc) ? real.pvalloc(size) : NULL;
    /* The caller may use whole pages. */
    return start && is_following ? allocated(start, real.malloc_usable_size(start), NULL) : start;
}

JUMPS_ON int posix_memalign(void **start, size_t alignment, size_t size) {
    if (!is_following) {
        return IS_FOUND(posix_memalign) ? real.posix_memalign(start, alignment, size) : ENOMEM;
    }
    int error = real.posix_memalign(start, alignment, size);
    if (!error) {
        allocated(*start, size, CALLER);
    }
    return error;
}

JUMPS_ON void *realloc(void *old, size_t size) {
    if (!is_following) {
        return IS_FOUND(realloc) ? real.realloc(old, size) : NULL;
    }
    forget_block(old, CALLER);
    void *start = real.realloc(old, size);
    if (!start && old && size) {
        /* The old block is still the program's. */
        note_reuse(old, 1);
    }
    return allocated(start, size, CALLER);
}

HOT JUMPS_ON void free(void *start) {
    if (is_following) {
        forget_block(start, CALLER);
    }
    if (IS_FOUND(free)) {
        real.free(start);
    }
}

/* Whoever asks this may use more than was asked for. */
size_t malloc_usable_size(void *start) {
    if (is_following) {
        forget_block(start, NULL);
    }
    return IS_FOUND(malloc_usable_size) ? real.malloc_usable_size(start) : 0;
}

int watch_alloc_mem(Call *call) {
    int status = call_real(call);
    if (status == 0 && is_following && *(void **)call->args[2]) {
        remember_block(*(void **)call->args[2], call->args[0]);
    }
    return status;
}

int watch_free_mem(Call *call) {
    const void *start = (const void *)call->args[0];
    forget_block(start, fortran_caller ? fortran_caller : call->caller);
    /* MPI may keep the memory in a pool of its own, and hand it out unseen. */
    note_reuse(start, 1);
    return call_real(call);
}
