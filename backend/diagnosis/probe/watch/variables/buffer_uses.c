/* The watcher may look at a buffer only after its rank has ended. So each row has all that is
 * needed to find the variable: a module, the registers of one frame, and the memory in which a
 * pointer to the buffer or the length of an array is likely to be. */
#include "buffer_uses.h"
#include "../checks/datatypes.h"
#include "../memory/copies.h"
#include "blocks.h"
#include <link.h>
#include <unwind.h>

enum {
    MAX_USES_PER_SITE = 8,
    /* Little can be said about memory from the heap, so it counts as this many uses. */
    HEAP_WEIGHT = 3,
    MAX_FRAMES = 48,
    MAX_SEARCHED_BYTES = 1 << 16,
};

/* These are DWARF's numbers of the stack pointer, and of the registers that a call preserves. */
#ifdef __x86_64__
enum { STACK_POINTER = 7, PRESERVED = 1 << 3 | 1 << 6 | 0xf << 12 };
#else
enum { STACK_POINTER = 31, PRESERVED = 0x7ff << 19 };
#endif

static struct {
    int count, weight;
    uint64_t hashes[MAX_USES_PER_SITE];
} seen[MAX_SITES];

static int use_count;

static void add_copy(MemoryCopy *copy, Word address) {
    copy->address = address;
    copy->length = copy_readable(copy->bytes, address, sizeof copy->bytes);
}

typedef struct {
    /* The frame is the one that holds this address, or else the one that made the call. */
    Word address;
    const void *caller;
    int frames;
    FrameRegisters inner;
    bool holds_address;
    BufferUse *use;
} FrameSearch;

/* A frame ends where the next outer one begins, so each is judged one step late. */
static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *context, void *argument) {
    FrameSearch *search = argument;
    Word boundary = _Unwind_GetCFA(context);
    Word inner_start = search->inner.values[STACK_POINTER];
    search->holds_address =
        search->frames > 0 && inner_start <= search->address && search->address < boundary;
    if (search->holds_address || search->inner.pc == (Number)search->caller) {
        search->use->registers = search->inner;
        search->use->cfa = boundary;
    }
    bool is_past_address = search->use->cfa && search->address < boundary;
    if (is_past_address || ++search->frames == MAX_FRAMES) {
        return _URC_END_OF_STACK;
    }

    search->inner = (FrameRegisters){.known = PRESERVED | (Number)1 << STACK_POINTER,
                                     .pc = _Unwind_GetIP(context)};
    search->inner.values[STACK_POINTER] = boundary;
    for (int i = 0; i < 31; i++) {
        if (PRESERVED >> i & 1) {
            search->inner.values[i] = _Unwind_GetGR(context, i);
        }
    }
    return _URC_NO_REASON;
}

/* Looks through the start of one module's data for a pointer to the buffer. A global vector has
 * one, and so has an allocatable array of a Fortran module. */
static int find_pointer(struct dl_phdr_info *module, size_t size, void *argument) {
    (void)size;
    static Word words[MAX_SEARCHED_BYTES / sizeof(Word)];
    BufferUse *use = argument;
    if (module->dlpi_addr != (Word)use->bias) {
        return 0;
    }
    for (int i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *part = &module->dlpi_phdr[i];
        if (part->p_type != PT_LOAD || !(part->p_flags & PF_W)) {
            continue;
        }
        Word start = (module->dlpi_addr + part->p_vaddr) & -sizeof(Word);
        size_t length = copy_readable(words, start,
                                      part->p_memsz < sizeof words ? part->p_memsz : sizeof words);
        for (size_t j = 0; j < length / sizeof(Word); j++) {
            if (words[j] == (Word)use->address) {
                add_copy(&use->copies[2], start + j * sizeof(Word));
                return 1;
            }
        }
    }
    return 1;
}

static void set_module(BufferUse *use, Module module) {
    use->module = intern_text(*module.path ? module.path : program_path());
    use->bias = module.base;
}

/* Returns false if the buffer is neither static nor on the stack. */
static bool find_owner(BufferUse *use, const void *caller) {
    Module module = module_of((const void *)use->first_item);
    if (module.end) {
        set_module(use, module);
        return true;
    }

    FrameSearch search = {.address = use->first_item, .caller = caller, .use = use};
    _Unwind_Backtrace(visit_frame, &search);
    if (!use->cfa) {
        return false;
    }
    set_module(use, module_of((const void *)use->registers.pc));
    /* The call is just before the return address. */
    use->registers.pc -= use->bias + 1;
    add_copy(&use->copies[0], use->registers.values[STACK_POINTER]);
    add_copy(&use->copies[1], use->cfa - COPY_BYTES);
    if (!search.holds_address) {
        dl_iterate_phdr(find_pointer, use);
    }
    return search.holds_address;
}

static bool is_installed(const CallSite *site, const void *caller) {
    return !site->key || site->line || site->is_in_mpi4py || is_installed_code(caller);
}

static COLD void publish(const Call *call, const Buffer *buffer, int *weight) {
    Shape shape;
    if (use_count == MAX_BUFFER_USES || is_installed(call->site, call->caller) ||
        !find_shape(buffer->type, &shape)) {
        *weight = MAX_USES_PER_SITE;
        return;
    }

    static BufferUse use;
    use = (BufferUse){
        .site = call->site->index,
        .is_strict = is_strict,
        .address = (Number)buffer->address,
        .first_item = (Number)buffer->start,
        .start = (Number)buffer->start,
        .end = (Number)buffer->end,
        .is_dense = buffer->is_dense,
        .count = buffer->count,
        .datatype = intern_text(type_name(buffer->type).text),
        .extent = shape.extent,
        .is_predefined = shape.is_predefined,
        .has_byte_offsets = !buffer->address,
    };
    list_blocks(buffer->type, &use);
    if (!shape.is_predefined && use.block_count > 0) {
        use.first_item = use.address + use.blocks[0].offset;
    }
    *weight += find_owner(&use, call->caller) ? 1 : HEAP_WEIGHT;

    record->buffer_uses[use_count++] = use;
    record->header.buffer_uses = use_count;
}

void publish_buffer_use(const Call *call, const Buffer *buffer) {
    __auto_type site = &seen[call->site->index];
    if (site->weight >= MAX_USES_PER_SITE) {
        return;
    }
    uint64_t hash = mix(mix(mix(SEED, (Word)buffer->start), (Word)buffer->end), buffer->type);
    for (int i = 0; i < site->count; i++) {
        if (site->hashes[i] == hash) {
            return;
        }
    }
    site->hashes[site->count++] = hash;
    publish(call, buffer, &site->weight);
}
