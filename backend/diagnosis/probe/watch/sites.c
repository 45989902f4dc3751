/* Keeps the sites that calls come from, and the texts that name things in the record. */
#include "watch.h"
#include <limits.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

/* On entry, `sought->start` is the address to look for. */
static int find_module(struct dl_phdr_info *candidate, size_t size, void *sought) {
    (void)size;
    Module *module = sought;
    for (int i = 0; i < candidate->dlpi_phnum; i++) {
        const ElfW(Phdr) *part = &candidate->dlpi_phdr[i];
        uintptr_t start = candidate->dlpi_addr + part->p_vaddr;
        if (part->p_type == PT_LOAD && module->start - start < part->p_memsz) {
            *module =
                (Module){start, start + part->p_memsz, candidate->dlpi_addr, candidate->dlpi_name};
            return 1;
        }
    }
    return 0;
}

/* Returns the segment that holds `address`. The program itself has an empty path. */
Module module_of(const void *address) {
    Module module = {.start = (uintptr_t)address, .path = ""};
    dl_iterate_phdr(find_module, &module);
    return module;
}

COLD bool is_mpi_itself(const void *address) {
    static THREAD_LOCAL Module last;
    if ((uintptr_t)address >= last.start && (uintptr_t)address < last.end) {
        return true;
    }
    Module module = module_of(address);
    bool is_mpi = strstr(module.path, "/libmpi") || strstr(module.path, "/mca_") ||
                  strstr(module.path, "/libmca_");
    if (is_mpi) {
        last = module;
    }
    return is_mpi;
}

bool is_installed_code(const void *address) {
    const char *path = module_of(address).path;
    return strncmp(path, "/usr/", strlen("/usr/")) == 0 ||
           strncmp(path, "/lib", strlen("/lib")) == 0 ||
           strncmp(path, "/environment/", strlen("/environment/")) == 0;
}

const char *program_path(void) {
    static char path[PATH_MAX];
    static atomic_bool is_known;
    if (!is_known) {
        is_known = readlink("/proc/self/exe", path, sizeof path - 1) > 0;
    }
    return path;
}

uint64_t hash_text(const char *string) {
    uint64_t hash = SEED;
    while (*string) {
        hash = mix(hash, *string++);
    }
    return hash;
}

Number intern_text(const char *string) {
    enum { SLOTS = 4096 };

    static struct {
        uint64_t hash;
        int offset;
    } known[SLOTS];

    static int count, used = 1;
    uint64_t hash = hash_text(string);

    size_t slot = hash % SLOTS;
    while (known[slot].offset && known[slot].hash != hash) {
        slot = (slot + 1) % SLOTS;
    }

    size_t size = strlen(string) + 1;
    if (!known[slot].offset && count < SLOTS / 2 && size <= (size_t)(MAX_TEXT - used)) {
        memcpy(record->texts + used, string, size);
        known[slot].hash = hash;
        known[slot].offset = used;
        count++;
        used += size;
        record->header.texts = used;
    }
    return known[slot].offset;
}

/* Entries are only ever added to this hash table, so it is searched without the lock. */
enum { SLOTS = 4 * MAX_SITES };

static CallSite *_Atomic table[SLOTS];

/* Returns the slot that holds the site, or else the empty slot in which it belongs. */
static inline size_t slot_of(const Function *function, const void *key, int line,
                             CallSite **found) {
    size_t slot = mix((uintptr_t)key, line) % SLOTS;
    for (;;) {
        CallSite *site = atomic_load_explicit(&table[slot], memory_order_acquire);
        if (!site || (site->key == key && site->function == function && site->line == line)) {
            *found = site;
            return slot;
        }
        slot = (slot + 1) % SLOTS;
    }
}

CallSite *known_site(const Function *function, const void *key, int line) {
    CallSite *found;
    slot_of(function, key, line, &found);
    return found;
}

/* The last sites are kept for calls whose own sites no longer fit. There is one for each function
 * of functions.h, one for MPI_Finalize and its like, and one for all the untimed functions. */
enum {
    RESERVED_SITES = 8

#define PLAIN(...) +1
#define COUNTED PLAIN
#define TEST PLAIN
#include "functions.h"
};

CallSite *add_site(const Function *function, const void *key, int line, const char *module,
                   uintptr_t address) {
    static const Function UNTIMED_FUNCTION = {.name = "an MPI function"};

    static CallSite sites[MAX_SITES];
    static int count;
    lock();
    if (count >= MAX_SITES - RESERVED_SITES) {
        function = function->traits & UNTIMED ? &UNTIMED_FUNCTION : function;
        key = NULL;
        line = 0;
        module = "";
        address = 0;
    }

    CallSite *site;
    size_t slot = slot_of(function, key, line, &site);
    if (!site) {
        site = &sites[count];
        *site = (CallSite){
            .key = key,
            .line = line,
            .function = function,
            .index = count,
            .is_in_mpi4py = !line && strstr(module, "/mpi4py/"),
            .name_hash = hash_text(function->name),
            .published = &record->sites[count],
        };
        *site->published = (Site){.call = intern_text(function->name),
                                  .module = intern_text(module),
                                  .address = address,
                                  .line = line};
        count++;
        record->header.sites = count;
        atomic_store_explicit(&table[slot], site, memory_order_release);
    }
    unlock();
    return site;
}

static COLD CallSite *first_call_from(const Function *function, const void *caller) {
    Module module = module_of(caller);
    if (!*module.path && module.end) {
        module.path = program_path();
    }
    /* The call is just before the return address. */
    return add_site(function, caller, 0, module.path, (uintptr_t)caller - module.base - 1);
}

CallSite *site_of(const Function *function, const void *caller) {
    CallSite *site = known_site(function, caller, 0);
    if (!site) {
        site = first_call_from(function, caller);
    }
    if (!site->is_in_mpi4py) {
        return site;
    }

    CallSite *in_python = python_site(function);
    return in_python ? in_python : site;
}
