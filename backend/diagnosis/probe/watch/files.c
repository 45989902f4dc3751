/* Follows calls on files. A file is a context of its own, whose members are the ranks that opened
 * it together, so its collectives are compared like those of a communicator. */
#include "checks/buffers.h"
#include <string.h>

/* Counts the bytes that a call asks to read or write, and returns them. */
static Number count_bytes(const Call *call) {
    Buffer buffers[MAX_BUFFERS];
    if (buffers_of(call, buffers) == 0) {
        return 0;
    }
    Number bytes = buffers[0].count * type_of(buffers[0].type).size;
    call->site->published->bytes += bytes;
    return bytes;
}

/* Both MPIs let one rank name an offset in a collective while another does not, and libraries rely
 * on that. So MPI_File_write_at_all has the same hash as MPI_File_write_all. */
static uint64_t hash_without_offset(const char *name) {
    const char *offset = strstr(name, "_at_all");
    uint64_t hash = SEED;
    for (const char *letter = name; *letter; letter++) {
        if (letter == offset) {
            letter += strlen("_at");
        }
        hash = mix(hash, *letter);
    }
    return hash;
}

static int run_independently(Call *call) {
    if (!has_trait(call, NONBLOCKING)) {
        return run(call, FOR_SOMETHING);
    }
    Transfer transfer = {.operation = {.kind = OPAQUE, .site = call->site->index}};
    return run_nonblocking(call, &transfer);
}

/* `file` is NULL if the call names no open file. MPI then returns an error. */
static int run_collectively(Call *call, Context *file) {
    Number bytes = count_bytes(call);
    if (!file) {
        return run_independently(call);
    }

    if (!call->site->has_logged_step) {
        call->site->name_hash = hash_without_offset(call->symbol->function->name);
    }
    Transfer transfer = {.operation = begin_collective(call->site, file, UNKNOWN)};
    transfer.operation.bytes = bytes;
    if (has_trait(call, NONBLOCKING)) {
        return run_nonblocking(call, &transfer);
    }
    copy_operation(next_blocking_operation(), &transfer.operation);
    return run(call, FOR_ALL);
}

int watch_file_access(Call *call) {
    enter(call);
    count_bytes(call);
    return leave(call, run_independently(call));
}

int watch_file_collective(Call *call) {
    enter(call);
    return leave(call, run_collectively(call, context_of(call->args[0])));
}

int watch_file_close(Call *call) {
    enter(call);
    Context *file = call->args[0] ? context_of(*(Word *)call->args[0]) : NULL;
    uint64_t id = file ? file->id : 0;
    int error = run_collectively(call, file);
    if (!error && file && file->id == id) {
        file->handle = 0;
    }
    return leave(call, error);
}
