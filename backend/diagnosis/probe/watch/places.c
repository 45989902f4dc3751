/* Where calls come from, and the texts that name things in the record. */
#include "watch.h"
#include <limits.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

static int find_module(struct dl_phdr_info *candidate, size_t size, void *sought) {
    (void)size;
    Module *module = sought;
    for (int at = 0; at < candidate->dlpi_phnum; at++) {
        const ElfW(Phdr) *part = &candidate->dlpi_phdr[at];
        uintptr_t start = candidate->dlpi_addr + part->p_vaddr;
        if (part->p_type == PT_LOAD && module->start - start < part->p_memsz) {
            *module = (Module){start, start + part->p_memsz, candidate->dlpi_addr, candidate->dlpi_name};
            return 1;
        }
    }
    return 0;
}

/* The program itself has an empty path. */
Module module_of(const void *address) {
    Module module = {.start = (uintptr_t)address, .path = ""};
    dl_iterate_phdr(find_module, &module);
    return module;
}

COLD bool is_mpi_itself(const void *address) {
    static THREAD_LOCAL Module last;
    if ((uintptr_t)address >= last.start && (uintptr_t)address < last.end)
        return true;
    Module module = module_of(address);
    bool is_mpi = strstr(module.path, "/libmpi") || strstr(module.path, "/mca_") || strstr(module.path, "/libmca_");
    if (is_mpi)
        last = module;
    return is_mpi;
}

uint64_t hash_text(const char *string) {
    uint64_t hash = SEED;
    while (*string)
        hash = mix(hash, *string++);
    return hash;
}

Number text(const char *string) {
    enum { SLOTS = 4096 };
    static struct {
        uint64_t hash;
        int offset;
    } known[SLOTS];
    static int count, used = 1;
    uint64_t hash = hash_text(string);
    size_t slot = hash % SLOTS, size = strlen(string) + 1;
    while (known[slot].offset && known[slot].hash != hash)
        slot = (slot + 1) % SLOTS;
    if (!known[slot].offset && count < SLOTS / 2 && size <= (size_t)(MAX_TEXT - used)) {
        memcpy(record->texts + used, string, size);
        known[slot].hash = hash, known[slot].offset = used;
        count++;
        record->header.texts = used += size;
    }
    return known[slot].offset;
}

/* Entries are only ever added, so it is searched without the lock. */
enum { SLOTS = 4 * MAX_SITES };
static Place *_Atomic table[SLOTS];

static inline size_t slot_of(const Function *function, const void *key, int line, Place **found) {
    size_t slot = mix((uintptr_t)key, line) % SLOTS;
    while ((*found = atomic_load_explicit(&table[slot], memory_order_acquire)) &&
           ((*found)->key != key || (*found)->function != function || (*found)->line != line))
        slot = (slot + 1) % SLOTS;
    return slot;
}

Place *known_place(const Function *function, const void *key, int line) {
    Place *found;
    slot_of(function, key, line, &found);
    return found;
}

/* The last sites are kept for calls whose places no longer fit: one for each function. */
Place *new_place(const Function *function, const void *key, int line, const char *module, uintptr_t address) {
    enum { FUNCTIONS = 256 };
    static Place places[MAX_SITES];
    static int count;
    lock();
    if (count >= MAX_SITES - FUNCTIONS)
        key = NULL, line = 0, module = "", address = 0;
    Place *place;
    size_t slot = slot_of(function, key, line, &place);
    if (!place) {
        place = &places[count];
        bool is_in_mpi4py = !line && strstr(module, "/mpi4py/");
        *place = (Place){key, line, function, count, is_in_mpi4py, false, hash_text(function->name), &record->sites[count]};
        *place->shown = (Site){.call = text(function->name), .module = text(module), .address = address, .line = line};
        record->header.sites = ++count;
        atomic_store_explicit(&table[slot], place, memory_order_release);
    }
    unlock();
    return place;
}

static COLD Place *first_call_from(const Function *function, const void *caller) {
    static char program[PATH_MAX];
    Module module = module_of(caller);
    if (!*module.path && module.end && (*program || readlink("/proc/self/exe", program, sizeof program - 1) > 0))
        module.path = program;
    /* Before the return address is the call. */
    return new_place(function, caller, 0, module.path, (uintptr_t)caller - module.base - 1);
}

Place *place_of(const Function *function, const void *caller) {
    Place *place, *in_python;
    slot_of(function, caller, 0, &place);
    if (!place)
        place = first_call_from(function, caller);
    return place->is_in_mpi4py && (in_python = python_place(function)) ? in_python : place;
}
