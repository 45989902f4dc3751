/* Redirects the program's own calls of a library's function, by changing its table of imports.
 *
 * Exporting a function of the same name would catch every library's calls too. That is not safe for
 * OpenMP, since Python's packages bring several copies of its runtime into one process. */
#include "threads.h"
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct {
    uintptr_t base;
    const ElfW(Dyn) * dynamic;
    /* The loader has made the whole pages of this range read-only. */
    uintptr_t protected_start, protected_end;
} Program;

/* The loader lists the program first. */
static int read_program(struct dl_phdr_info *module, size_t size, void *result) {
    (void)size;
    Program *program = result;
    program->base = module->dlpi_addr;
    for (int i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *part = &module->dlpi_phdr[i];
        uintptr_t start = module->dlpi_addr + part->p_vaddr;
        if (part->p_type == PT_DYNAMIC) {
            program->dynamic = (const void *)start;
        } else if (part->p_type == PT_GNU_RELRO) {
            program->protected_start = start;
            program->protected_end = start + part->p_memsz;
        }
    }
    return 1;
}

/* Returns 0 if the dynamic section has no such entry. */
static uintptr_t dynamic_value(const Program *program, int tag) {
    for (const ElfW(Dyn) *entry = program->dynamic; entry && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == tag) {
            return entry->d_un.d_val;
        }
    }
    return 0;
}

/* On most processors the loader has added the program's base to these addresses, but not on all. */
static const void *dynamic_table(const Program *program, int tag) {
    uintptr_t address = dynamic_value(program, tag);
    return (const void *)(address && address < program->base ? address + program->base : address);
}

static bool overwrite(const Program *program, uintptr_t slot, void *value) {
    uintptr_t page_size = getpagesize();
    uintptr_t page = slot / page_size * page_size;
    bool is_protected =
        page + page_size > program->protected_start && page + page_size <= program->protected_end;
    if (is_protected && mprotect((void *)page, page_size, PROT_READ | PROT_WRITE) != 0) {
        return false;
    }
    *(void *volatile *)slot = value;
    if (is_protected) {
        mprotect((void *)page, page_size, PROT_READ);
    }
    return true;
}

bool redirect_import(const char *name, void *replacement) {
    Program program = {0};
    dl_iterate_phdr(read_program, &program);
    const ElfW(Rela) *imports = dynamic_table(&program, DT_JMPREL);
    const ElfW(Sym) *symbols = dynamic_table(&program, DT_SYMTAB);
    const char *names = dynamic_table(&program, DT_STRTAB);
    if (!imports || !symbols || !names || dynamic_value(&program, DT_PLTREL) != DT_RELA) {
        return false;
    }

    size_t count = dynamic_value(&program, DT_PLTRELSZ) / sizeof *imports;
    for (size_t i = 0; i < count; i++) {
        const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(imports[i].r_info)];
        if (strcmp(names + symbol->st_name, name) == 0) {
            return overwrite(&program, program.base + imports[i].r_offset, replacement);
        }
    }
    return false;
}
