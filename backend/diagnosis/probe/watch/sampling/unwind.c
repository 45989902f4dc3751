/* Reads the tables in .eh_frame, which the DWARF standard calls call frame information. */
#include "unwind.h"
#include <dlfcn.h>

/* These are DWARF's numbers for the registers. */
#ifdef __aarch64__
enum { FRAME_POINTER = 29, RETURN_ADDRESS = 30, STACK_POINTER = 31 };
#else
enum { FRAME_POINTER = 6, STACK_POINTER = 7, RETURN_ADDRESS = 16 };
#endif

/* This is glibc's struct dl_find_object, which older headers lack. */
typedef struct {
    uint64_t flags;
    AddressRange mapping;
    const struct link_map *module;
    const uint8_t *unwind_index;
    uint64_t reserved[16];
} FoundObject;

static int (*find_object)(uintptr_t, FoundObject *);

bool prepare_unwinding(void) {
    find_object = dlsym(RTLD_DEFAULT, "_dl_find_object");
    return find_object;
}

static int32_t read_32(const uint8_t *bytes) {
    int32_t value;
    __builtin_memcpy(&value, bytes, sizeof value);
    return value;
}

static int64_t read_leb128(const uint8_t **cursor, bool is_signed) {
    uint64_t value = 0;
    int shift = 0;
    uint8_t byte;
    do {
        byte = *(*cursor)++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        shift += 7;
    } while ((byte & 0x80) && shift < 63);
    return is_signed && (byte & 0x40) ? value | (UINT64_MAX << shift) : value;
}

static int64_t read_unsigned(const uint8_t **cursor) {
    return read_leb128(cursor, false);
}

/* Searches the sorted index that the linker has made. Returns NULL if it has an unusual form. */
static const uint8_t *find_entry(const uint8_t *index, uintptr_t address, uintptr_t *function) {
    enum { USUAL_HEADER = 0x3b031b01, ROW_BYTES = 8 };

    if (!index || read_32(index) != USUAL_HEADER || read_32(index + 8) <= 0) {
        return NULL;
    }
    const uint8_t *rows = index + 12;
    size_t low = 0;
    size_t high = read_32(index + 8);
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        if ((uintptr_t)index + read_32(rows + middle * ROW_BYTES) <= address) {
            low = middle;
        } else {
            high = middle;
        }
    }

    uintptr_t start = (uintptr_t)index + read_32(rows + low * ROW_BYTES);
    const uint8_t *entry = index + read_32(rows + low * ROW_BYTES + 4);
    bool has_usual_encoding = (uintptr_t)entry + 8 + read_32(entry + 8) == start;
    if (!has_usual_encoding || address - start >= (uint32_t)read_32(entry + 12)) {
        return NULL;
    }
    *function = start;
    return entry;
}

Code code_at(uintptr_t address) {
    FoundObject found;
    Code code = {0};
    if (find_object(address, &found) == 0) {
        code.module = found.module;
        code.mapping = found.mapping;
        code.entry = find_entry(found.unwind_index, address, &code.function);
    }
    return code;
}

/* The way to find the caller from one instruction. The base is the caller's stack pointer. */
typedef struct {
    /* This is UNKNOWN if the rules are of a kind that is not understood. */
    int64_t base_register, base_offset;
    /* These are offsets from the base. They are 0 while the value is still in its register. */
    int64_t frame_pointer_at, return_address_at;
    bool is_outermost;
} Rules;

enum { MAX_REMEMBERED = 4 };

typedef struct {
    uintptr_t address;
    int64_t code_unit, data_unit;
    Rules rules, initial, remembered[MAX_REMEMBERED];
    int remembered_count;
} Interpreter;

enum Opcode {
    NOP = 0x00,
    ADVANCE_1 = 0x02,
    ADVANCE_2,
    ADVANCE_4,
    OFFSET_EXTENDED,
    RESTORE_EXTENDED,
    NO_VALUE,
    SAME_VALUE,
    REMEMBER_STATE = 0x0a,
    RESTORE_STATE,
    DEFINE_BASE,
    DEFINE_BASE_REGISTER,
    DEFINE_BASE_OFFSET,
    NEGATE_RETURN_STATE = 0x2d,
    ARGUMENTS_SIZE,
    /* These three have an operand in their low bits. */
    ADVANCE = 0x40,
    OFFSET = 0x80,
    RESTORE = 0xc0,
};

static void note_saved(Rules *rules, int64_t number, int64_t offset) {
    if (number == FRAME_POINTER) {
        rules->frame_pointer_at = offset;
    } else if (number == RETURN_ADDRESS) {
        rules->return_address_at = offset;
    }
}

static void note_restored(Interpreter *state, int64_t number) {
    note_saved(&state->rules, number,
               number == RETURN_ADDRESS ? state->initial.return_address_at : 0);
}

static void advance(Interpreter *state, const uint8_t **cursor, int bytes) {
    for (int i = 0; i < bytes; i++) {
        state->address += ((uintptr_t)*(*cursor)++ << (8 * i)) * state->code_unit;
    }
}

/* Runs one instruction, and returns false if it is not understood. */
static bool interpret(Interpreter *state, const uint8_t **cursor) {
    Rules *rules = &state->rules;
    uint8_t byte = *(*cursor)++;
    int64_t operand = byte & 0x3f;
    int opcode = byte >= ADVANCE ? byte & 0xc0 : byte;
    if (opcode >= OFFSET_EXTENDED && opcode <= SAME_VALUE) {
        operand = read_unsigned(cursor);
    }

    switch (opcode) {
    case ADVANCE:
        state->address += operand * state->code_unit;
        return true;
    case ADVANCE_1 ... ADVANCE_4:
        advance(state, cursor, 1 << (opcode - ADVANCE_1));
        return true;
    case OFFSET:
    case OFFSET_EXTENDED:
        note_saved(rules, operand, read_unsigned(cursor) * state->data_unit);
        return true;
    case RESTORE:
    case RESTORE_EXTENDED:
    case SAME_VALUE:
        note_restored(state, operand);
        return true;
    case NO_VALUE:
        rules->is_outermost |= operand == RETURN_ADDRESS;
        return true;
    case REMEMBER_STATE:
        if (state->remembered_count == MAX_REMEMBERED) {
            return false;
        }
        state->remembered[state->remembered_count++] = *rules;
        return true;
    case RESTORE_STATE:
        if (state->remembered_count == 0) {
            return false;
        }
        *rules = state->remembered[--state->remembered_count];
        return true;
    case DEFINE_BASE:
        rules->base_register = read_unsigned(cursor);
        rules->base_offset = read_unsigned(cursor);
        return true;
    case DEFINE_BASE_REGISTER:
        rules->base_register = read_unsigned(cursor);
        return true;
    case DEFINE_BASE_OFFSET:
        rules->base_offset = read_unsigned(cursor);
        return true;
    case ARGUMENTS_SIZE:
        read_unsigned(cursor);
        return true;
    default:
        return opcode == NOP || opcode == NEGATE_RETURN_STATE;
    }
}

/* Runs the instructions of `entry` that apply up to `address`. `cursor` is at its augmentation. */
static bool interpret_entry(Interpreter *state, const uint8_t *entry, const uint8_t *cursor,
                            uintptr_t address) {
    const uint8_t *end = entry + 4 + (uint32_t)read_32(entry);
    int64_t augmentation_bytes = read_unsigned(&cursor);
    cursor += augmentation_bytes;
    while (cursor < end && state->address <= address) {
        if (!interpret(state, &cursor)) {
            return false;
        }
    }
    return true;
}

static Rules rules_at(const Code *code, uintptr_t address) {
    const Rules unknown = {.base_register = UNKNOWN};
    /* Many functions' entries share one common entry, whose instructions come first. */
    const uint8_t *common = code->entry + 4 - read_32(code->entry + 4);
    const uint8_t *cursor = common + 9;
    if (*cursor != 'z') {
        return unknown;
    }
    while (*cursor++) {
    }

    Interpreter state = {.address = code->function, .rules = unknown};
    state.code_unit = read_unsigned(&cursor);
    state.data_unit = read_leb128(&cursor, true);
    if (read_unsigned(&cursor) != RETURN_ADDRESS ||
        !interpret_entry(&state, common, cursor, address)) {
        return unknown;
    }
    state.initial = state.rules;
    return interpret_entry(&state, code->entry, code->entry + 16, address) ? state.rules : unknown;
}

/* Reads a word of the stack. A function may use a few bytes below its stack pointer. */
static bool read_stack(const Registers *registers, AddressRange stack, uintptr_t address,
                       uintptr_t *word) {
    enum { RED_ZONE_BYTES = 128 };

    bool is_readable = is_within(stack, registers->stack_pointer) && is_within(stack, address) &&
                       address >= registers->stack_pointer - RED_ZONE_BYTES &&
                       address % sizeof *word == 0;
    if (is_readable) {
        *word = *(const volatile uintptr_t *)address;
    }
    return is_readable;
}

enum Unwinding step_out(Registers *registers, const Code *code, AddressRange stack) {
    /* Arm keeps a signature in the high bits of a return address. */
    const uintptr_t address_bits = ((uintptr_t)1 << 48) - 1;

    if (!code->entry) {
        return UNKNOWN_CALLER;
    }
    Rules rules = rules_at(code, registers->address);
    if (rules.is_outermost) {
        return NO_CALLER;
    }
    if (rules.base_register != STACK_POINTER && rules.base_register != FRAME_POINTER) {
        return UNKNOWN_CALLER;
    }

    uintptr_t base = rules.base_offset;
    base +=
        rules.base_register == STACK_POINTER ? registers->stack_pointer : registers->frame_pointer;
    uintptr_t return_address = registers->link_register;
    uintptr_t frame_pointer = registers->frame_pointer;
    if (rules.return_address_at) {
        read_stack(registers, stack, base + rules.return_address_at, &return_address);
    }
    if (rules.frame_pointer_at) {
        read_stack(registers, stack, base + rules.frame_pointer_at, &frame_pointer);
    }

    uintptr_t call = (return_address & address_bits) - 1;
    if (base < registers->stack_pointer || !code_at(call).entry) {
        return UNKNOWN_CALLER;
    }
    *registers = (Registers){call, base, frame_pointer, 0};
    return FOUND_CALLER;
}

#if defined(__x86_64__)
Registers interrupted_registers(const ucontext_t *context, AddressRange stack) {
    const greg_t *saved = context->uc_mcontext.gregs;
    Registers registers = {saved[REG_RIP], saved[REG_RSP], saved[REG_RBP], 0};

    /* The jump through which a program calls a library has no line, so it counts as that call. */
    const uint8_t *instruction = (const uint8_t *)registers.address;
    uintptr_t return_address;
    if (code_at(registers.address).entry && instruction[0] == 0xff && instruction[1] == 0x25 &&
        read_stack(&registers, stack, registers.stack_pointer, &return_address)) {
        registers.address = return_address - 1;
        registers.stack_pointer += sizeof return_address;
    }
    return registers;
}

/* Such a call goes to a stub, which jumps through the import after at most a few prefixes. */
const uintptr_t *import_used_by(uintptr_t address) {
    enum { CALL = 0xe8, MAX_PREFIX_BYTES = 5, JUMP_BYTES = 6 };

    const uint8_t *next = (const uint8_t *)address + 1;
    const uint8_t *stub = next + read_32(next - 4);
    if (next[-5] != CALL || !code_at((uintptr_t)stub).entry) {
        return NULL;
    }
    for (const uint8_t *jump = stub; jump <= stub + MAX_PREFIX_BYTES; jump++) {
        if (jump[0] == 0xff && jump[1] == 0x25) {
            return (const uintptr_t *)(jump + JUMP_BYTES + read_32(jump + 2));
        }
    }
    return NULL;
}

/* Returns whether the bytes before `address` can be a direct call, or one of the indirect ones. */
static bool follows_call(uintptr_t address) {
    const uint8_t *bytes = (const uint8_t *)address;
    return bytes[-5] == 0xe8 || bytes[-2] == 0xff || bytes[-3] == 0xff || bytes[-6] == 0xff;
}
#else
Registers interrupted_registers(const ucontext_t *context, AddressRange stack) {
    (void)stack;
#ifdef __aarch64__
    const mcontext_t *saved = &context->uc_mcontext;
    return (Registers){saved->pc, saved->sp, saved->regs[FRAME_POINTER],
                       saved->regs[RETURN_ADDRESS]};
#else
    (void)context;
    return (Registers){0};
#endif
}

const uintptr_t *import_used_by(uintptr_t address) {
    (void)address;
    return NULL;
}

/* On other processors a return address does not show where its caller's frame begins. */
static bool follows_call(uintptr_t address) {
    (void)address;
    return false;
}
#endif

enum Unwinding guess_caller(Registers *registers, const Code *code, AddressRange program,
                            AddressRange stack) {
    enum { MAX_SEARCHED_BYTES = 1 << 16 };

    uintptr_t word;
    uintptr_t slot = registers->stack_pointer;
    uintptr_t end = slot + MAX_SEARCHED_BYTES;
    while (slot < end && read_stack(registers, stack, slot, &word)) {
        slot += sizeof word;
        bool is_near = is_within(code->mapping, word) || is_within(program, word);
        if (is_near && code_at(word - 1).entry && follows_call(word)) {
            *registers = (Registers){word - 1, slot, registers->frame_pointer, 0};
            return FOUND_CALLER;
        }
    }
    return UNKNOWN_CALLER;
}
