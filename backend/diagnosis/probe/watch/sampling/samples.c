/* Keeps the record's table of samples. Signal handlers in several threads add to it at once, so it
 * has its own lock and its own texts. */
#include "sampler.h"
#include <dlfcn.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

enum { SLOTS = 2 * MAX_SAMPLES, MAX_LOCK_ATTEMPTS = 1000, MAX_NAME_BYTES = 160 };

typedef struct {
    uint64_t key;
    /* The start of the library's function, and the last byte of the user's call. */
    uintptr_t callee, call;
    /* The part of the row's time in which the thread was also using a regular file. */
    Number time_near_files;
} Row;

static Row rows[MAX_SAMPLES];
static int row_count;
/* Each slot of this hash table holds the index of a row plus 1. It is read without the lock. */
static _Atomic uint16_t slots[SLOTS];
static atomic_bool is_adding;

/* The holder may have lost its processor, and a handler must not wait long for that. */
static bool try_to_lock(void) {
    for (int attempt = 0; attempt < MAX_LOCK_ATTEMPTS; attempt++) {
        if (!atomic_exchange(&is_adding, true)) {
            return true;
        }
    }
    return false;
}

/* Returns the offset of a text, or 0 if it is empty or there is no room. */
static Number add_text(const char *text) {
    enum { MAX_TEXTS = 1024 };

    static struct {
        uint64_t hash;
        int offset;
    } known[MAX_TEXTS];

    static int count, used = 1;
    uint64_t hash = hash_text(text);
    for (int i = 0; i < count; i++) {
        if (known[i].hash == hash) {
            return known[i].offset;
        }
    }

    size_t size = strlen(text) + 1;
    if (size == 1 || count == MAX_TEXTS || size > (size_t)(MAX_SAMPLE_TEXT - used)) {
        return 0;
    }
    memcpy(record->sample_texts + used, text, size);
    known[count].hash = hash;
    known[count].offset = used;
    used += size;
    record->sampling.texts = used;
    return known[count++].offset;
}

/* Returns the slot that holds the key, or else the empty slot in which it belongs. */
static size_t slot_of(uint64_t key, int *index) {
    size_t slot = key % SLOTS;
    while ((*index = slots[slot] - 1) >= 0 && rows[*index].key != key) {
        slot = (slot + 1) % SLOTS;
    }
    return slot;
}

/* Returns the index of the row, or -1 if there is no room. The caller must have the lock. */
static int add_row(const Spot *spot, uint64_t key) {
    int index;
    size_t slot = slot_of(key, &index);
    if (index >= 0 || row_count == MAX_SAMPLES) {
        return index;
    }

    const char *library =
        spot->callee.module && !spot->is_installed ? spot->callee.module->l_name : "";
    const char *slash = strrchr(library, '/');
    index = row_count++;
    rows[index] = (Row){key, spot->callee.function, spot->call, 0};
    record->samples[index] = (Sample){
        .module = add_text(spot->module),
        .is_installed = spot->is_installed,
        .address = spot->address,
        .line = spot->python.line,
        .function = add_text(spot->python.line ? spot->python.function : ""),
        .call = add_text(slash ? slash + 1 : library),
    };
    record->sampling.samples = row_count;
    slots[slot] = index + 1;
    return index;
}

void add_sample(const Spot *spot, Number time, bool is_near_file_call) {
    if (!spot->module) {
        return;
    }
    uint64_t key = mix(hash_text(spot->module), spot->address + spot->python.line);
    key = mix(key, spot->callee.function);

    int index;
    slot_of(key, &index);
    if (index < 0 && try_to_lock()) {
        index = add_row(spot, key);
        is_adding = false;
    }
    if (index >= 0) {
        add_atomically(&record->samples[index].time, time);
        add_atomically(&rows[index].time_near_files, is_near_file_call ? time : 0);
    }
}

/* The loader makes these addresses absolute on the usual processors, but not on all. */
static uintptr_t dynamic_entry(const struct link_map *module, int tag, bool is_address) {
    for (const ElfW(Dyn) *entry = module->l_ld; entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == tag) {
            bool is_relative = is_address && entry->d_un.d_ptr < module->l_addr;
            return entry->d_un.d_val + (is_relative ? module->l_addr : 0);
        }
    }
    return 0;
}

/* Returns the name by which a module has called a library. The function that runs may have no
 * public name: the loader picks one of several versions of memcpy, and others jump on to private
 * ones. */
static const char *imported_name(const struct link_map *module, const Row *row) {
    const uintptr_t *used = import_used_by(row->call);
    const ElfW(Rela) *imports = (const void *)dynamic_entry(module, DT_JMPREL, true);
    const ElfW(Sym) *symbols = (const void *)dynamic_entry(module, DT_SYMTAB, true);
    const char *names = (const void *)dynamic_entry(module, DT_STRTAB, true);
    size_t count = dynamic_entry(module, DT_PLTRELSZ, false) / sizeof *imports;
    for (size_t i = 0; imports && i < count; i++) {
        const uintptr_t *target = (const void *)(module->l_addr + imports[i].r_offset);
        if (used ? target == used : *target == row->callee) {
            return names + symbols[ELF64_R_SYM(imports[i].r_info)].st_name;
        }
    }
    return NULL;
}

static const char *symbol_of(const Row *row) {
    const struct link_map *caller = row->call ? code_at(row->call).module : NULL;
    const char *name = caller ? imported_name(caller, row) : NULL;
    Dl_info info;
    if (!name && dladdr((void *)row->callee, &info)) {
        name = info.dli_sname;
    }
    return name;
}

/* Adds a function's name as its author wrote it, without its parameters. */
static Number add_name(const char *symbol) {
    static char *(*demangle)(const char *, char *, size_t *, int *);
    bool is_mangled = symbol[0] == '_' && symbol[1] == 'Z';
    if (is_mangled && !demangle) {
        demangle = dlsym(RTLD_DEFAULT, "__cxa_demangle");
    }
    char *demangled = is_mangled && demangle ? demangle(symbol, NULL, NULL, NULL) : NULL;

    char name[MAX_NAME_BYTES] = "";
    strncat(name, demangled ? demangled : symbol, sizeof name - 1);
    name[strcspn(name, "(")] = 0;
    free(demangled);
    return add_text(name);
}

void name_callees(void) {
    while (!try_to_lock()) {
        sched_yield();
    }
    for (int i = 0; i < row_count; i++) {
        const char *symbol = rows[i].callee ? symbol_of(&rows[i]) : NULL;
        Number name = symbol ? add_name(symbol) : 0;
        if (name) {
            record->samples[i].call = name;
        }
        if (symbol && is_stream_function(symbol)) {
            add_atomically(&record->sampling.file_time, rows[i].time_near_files);
        }
    }
    is_adding = false;
}
