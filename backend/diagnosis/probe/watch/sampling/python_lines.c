/* Finds the line that a thread of Python is at, from inside a signal handler.
 *
 * Python has no interface that is safe there, so this reads the interpreter's frames itself. They
 * may be half made or half freed, so each read is a system call that fails instead of crashing. */
#include "../memory/copies.h"
#include "sampler.h"
#include <dlfcn.h>

/* The offsets of the fields that differ between versions of CPython, on a 64-bit machine. */
typedef struct {
    unsigned long version;
    /* Before 3.13, the thread's state leads to a C frame, and only that to the present frame. */
    int thread_frame, c_frame_frame;
    int frame_code, frame_previous;
    int code_first_line, code_instructions;
    int ascii_text;
} Layout;

static const Layout LAYOUTS[] = {
    {0x030b, 56, 8, 32, 48, 72, 184, 48},     {0x030c, 56, 0, 0, 8, 68, 192, 40},
    {0x030d, 72, UNKNOWN, 0, 8, 68, 200, 40}, {0x030e, 72, UNKNOWN, 0, 8, 68, 208, 40},
    {0x030f, 72, UNKNOWN, 0, 8, 68, 208, 40},
};

/* These offsets are the same in all of those versions. */
enum {
    OBJECT_TYPE = 8,
    OBJECT_LENGTH = 16,
    FRAME_INSTRUCTION = 56,
    CODE_FILE = 112,
    CODE_NAME = 120,
    CODE_LINE_TABLE = 136,
    BYTES_DATA = 32,
    STRING_STATE = 32,
};

enum { MAX_FRAMES = 24, MAX_LINE_TABLE_BYTES = 1 << 18 };

static const Layout *layout;
static void *(*own_thread_state)(void);
static uintptr_t code_type;

uintptr_t prepare_python_lines(void) {
    const unsigned long *version = dlsym(RTLD_DEFAULT, "Py_Version");
    own_thread_state = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    code_type = (uintptr_t)dlsym(RTLD_DEFAULT, "PyCode_Type");

    for (size_t i = 0; version && own_thread_state && i < sizeof LAYOUTS / sizeof *LAYOUTS; i++) {
        if (LAYOUTS[i].version == *version >> 16) {
            layout = &LAYOUTS[i];
        }
    }
    return (uintptr_t)own_thread_state;
}

/* Returns 0 if the word cannot be read. */
static uintptr_t word_at(uintptr_t address) {
    uintptr_t word = 0;
    return copy_if_readable(&word, address, sizeof word) ? word : 0;
}

/* Copies a string as UTF-8. Returns false if it does not fit. */
static bool copy_string(uintptr_t string, char *text, size_t size) {
    enum { IS_ASCII = 0x40, WIDER_HEADER_BYTES = 16, MAX_UTF8_BYTES = 4 };

    uintptr_t state = word_at(string + STRING_STATE);
    size_t length = word_at(string + OBJECT_LENGTH);
    size_t width = (state >> 2) & 7;
    uintptr_t data = string + layout->ascii_text;
    if (!(state & IS_ASCII)) {
        /* Before 3.12, such a string has one field more. */
        data += WIDER_HEADER_BYTES + (layout == LAYOUTS ? 8 : 0);
    }
    uint8_t raw[1024];
    if (length == 0 || length >= size || length * width > sizeof raw || width == 0 || width > 4 ||
        !copy_if_readable(raw, data, length * width)) {
        return false;
    }

    size_t used = 0;
    for (size_t i = 0; i < length; i++) {
        uint32_t letter = 0;
        for (size_t byte = 0; byte < width; byte++) {
            letter |= (uint32_t)raw[i * width + byte] << (8 * byte);
        }
        if (used + MAX_UTF8_BYTES >= size) {
            return false;
        }
        int following = (letter >= 0x80) + (letter >= 0x800) + (letter >= 0x10000);
        text[used++] = (following ? 0xff80 >> following : 0) | letter >> (6 * following);
        while (following--) {
            text[used++] = 0x80 | ((letter >> (6 * following)) & 0x3f);
        }
    }
    text[used] = 0;
    return true;
}

/* Reads a code object's table of lines piece by piece. */
typedef struct {
    uintptr_t next, end;
    uint8_t piece[512];
    size_t position, size;
} LineTable;

/* Returns -1 at the end. */
static int next_byte(LineTable *table) {
    if (table->position == table->size) {
        size_t left = table->end - table->next;
        size_t size = left < sizeof table->piece ? left : sizeof table->piece;
        if (size == 0 || !copy_if_readable(table->piece, table->next, size)) {
            return -1;
        }
        table->next += size;
        table->size = size;
        table->position = 0;
    }
    return table->piece[table->position++];
}

static int read_line_change(LineTable *table) {
    unsigned value = 0;
    int byte = 0x40;
    for (int shift = 0; shift < 30 && byte >= 0 && (byte & 0x40); shift += 6) {
        byte = next_byte(table);
        value |= (unsigned)(byte & 0x3f) << shift;
    }
    return value & 1 ? -(int)(value >> 1) : (int)(value >> 1);
}

/* Returns the line of an instruction, or 0. Each entry of the table begins with a byte that has its
 * high bit set, its kind, and the number of instructions that it covers. */
static int line_of(uintptr_t code, intptr_t instruction) {
    enum { ONE_LINE = 10, NO_COLUMNS = 13, LONG = 14 };

    uintptr_t bytes = word_at(code + CODE_LINE_TABLE);
    size_t length = word_at(bytes + OBJECT_LENGTH);
    if (length > MAX_LINE_TABLE_BYTES) {
        return 0;
    }
    LineTable table = {.next = bytes + BYTES_DATA, .end = bytes + BYTES_DATA + length};
    int line = (int)word_at(code + layout->code_first_line);
    for (int byte = next_byte(&table); byte >= 0; byte = next_byte(&table)) {
        if (!(byte & 0x80)) {
            continue;
        }
        int kind = (byte >> 3) & 15;
        if (kind == NO_COLUMNS || kind == LONG) {
            line += read_line_change(&table);
        } else if (kind >= ONE_LINE && kind < NO_COLUMNS) {
            line += kind - ONE_LINE;
        }
        instruction -= (byte & 7) + 1;
        if (instruction < 0) {
            return line;
        }
    }
    return 0;
}

static bool read_frame(uintptr_t frame, PythonLine *found) {
    enum { INSTRUCTION_BYTES = 2, TAG_BITS = 3 };

    /* From 3.14 on, the lowest bits of this reference say how it is counted. */
    uintptr_t code = word_at(frame + layout->frame_code) & ~(uintptr_t)TAG_BITS;
    if (word_at(code + OBJECT_TYPE) != code_type ||
        !copy_string(word_at(code + CODE_FILE), found->file, sizeof found->file) ||
        found->file[0] == '<' || !is_users_path(found->file)) {
        return false;
    }
    if (!copy_string(word_at(code + CODE_NAME), found->function, sizeof found->function)) {
        found->function[0] = 0;
    }
    intptr_t offset = word_at(frame + FRAME_INSTRUCTION) - (code + layout->code_instructions);
    int line = line_of(code, offset / INSTRUCTION_BYTES);
    found->line = line > 0 ? line : 0;
    return line > 0;
}

bool find_python_line(PythonLine *found) {
    /* This function only reads a variable of the calling thread. */
    uintptr_t state = layout ? (uintptr_t)own_thread_state() : 0;
    if (!state) {
        return false;
    }
    uintptr_t frame = word_at(state + layout->thread_frame);
    if (layout->c_frame_frame != UNKNOWN) {
        frame = word_at(frame + layout->c_frame_frame);
    }
    for (int i = 0; frame && i < MAX_FRAMES; i++) {
        if (read_frame(frame, found)) {
            return true;
        }
        frame = word_at(frame + layout->frame_previous);
    }
    return false;
}
