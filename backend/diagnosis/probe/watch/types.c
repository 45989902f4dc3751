/* Works out the size and the signature of datatypes.
 *
 * Whole numbers of two types hold the same sequence of basic types only if both repeat the same
 * shortest pattern. So that pattern, written out, is all that need be compared. */
#include "checks/check_call.h"
#include "checks/datatypes.h"
#include "memory/layouts.h"
#include "memory/recipes.h"
#include <stdio.h>
#include <string.h>

enum {
    MAX_PATTERN_LENGTH = 128,
    MAX_NESTING = 12,
    NAME_SIZE = 128,
    MAX_BASIC_TYPES = 128,
    CACHE_SLOTS = 1024
};

/* A sequence of basic types, as indices into `basic_names`. It has a length of 0 if it is too long,
 * or may match anything. */
typedef struct {
    int length;
    int64_t bytes;
    unsigned char basics[MAX_PATTERN_LENGTH];
} Pattern;

static char basic_names[MAX_BASIC_TYPES][NAME_SIZE];

static int64_t size_of(Handle type) {
    int64_t size = 0;
    mpi.Type_size_x(type, &size);
    return size;
}

/* Packed data may match any type, and a pair such as MPI_2INT or MPI_FLOAT_INT is really two. */
static bool is_comparable(const char *name) {
    static const char *const PAIRS[] = {"FLOAT_INT", "DOUBLE_INT", "LONG_INT", "SHORT_INT",
                                        "LONG_DOUBLE_INT"};
    if (strncmp(name, "MPI_", 4) != 0 || name[4] == '2' || strcmp(name, "MPI_PACKED") == 0) {
        return false;
    }
    for (size_t i = 0; i < sizeof PAIRS / sizeof *PAIRS; i++) {
        if (strcmp(name + 4, PAIRS[i]) == 0) {
            return false;
        }
    }
    return true;
}

static Pattern basic_pattern(Handle type) {
    char name[NAME_SIZE] = "";
    int length;
    mpi.Type_get_name(type, name, &length);
    if (!is_comparable(name)) {
        return (Pattern){0};
    }

    int slot = 0;
    while (slot < MAX_BASIC_TYPES && *basic_names[slot] && strcmp(basic_names[slot], name) != 0) {
        slot++;
    }
    if (slot == MAX_BASIC_TYPES) {
        return (Pattern){0};
    }
    strcpy(basic_names[slot], name);
    return (Pattern){.length = 1, .bytes = size_of(type), .basics = {slot}};
}

/* Cuts a pattern down to the shortest part that repeats. */
static void shorten(Pattern *pattern) {
    for (int period = 1; period < pattern->length; period++) {
        if (pattern->length % period == 0 &&
            !memcmp(pattern->basics, pattern->basics + period, pattern->length - period)) {
            pattern->bytes /= pattern->length / period;
            pattern->length = period;
        }
    }
}

TypeEnvelope envelope_of(Handle type) {
    TypeEnvelope envelope = {0};
    int64_t integers, addresses, counts = 0, types;
    /* The older function raises an error for a type that was made with large counts. */
    if (mpi.Type_get_envelope_c) {
        mpi.Type_get_envelope_c(type, &integers, &addresses, &counts, &types, &envelope.combiner);
    }
    envelope.is_large = counts != 0;
    if (!envelope.is_large) {
        mpi.Type_get_envelope(type, &envelope.integers, &envelope.addresses, &envelope.types,
                              &envelope.combiner);
    }
    return envelope;
}

static Pattern pattern_of(Handle type, int level);

/* Only a struct has several parts, and `lengths` says how many there are of each. */
static Pattern struct_pattern(const Handle *parts, const int *lengths, int count, int level) {
    Pattern whole = {0}, first = {0};
    bool fits = true, is_uniform = true;
    for (int i = 0; i < count; i++) {
        int64_t bytes = lengths[i] * size_of(parts[i]);
        if (bytes <= 0) {
            continue;
        }
        Pattern part = pattern_of(parts[i], level + 1);
        if (!part.length || part.bytes <= 0) {
            return (Pattern){0};
        }

        if (!first.length) {
            first = part;
        }
        is_uniform &=
            part.length == first.length && !memcmp(part.basics, first.basics, part.length);
        for (; bytes > 0 && fits; bytes -= part.bytes) {
            if (whole.length + part.length > MAX_PATTERN_LENGTH) {
                fits = false;
                break;
            }
            memcpy(whole.basics + whole.length, part.basics, part.length);
            whole.length += part.length;
            whole.bytes += part.bytes;
        }
    }

    if (is_uniform) {
        return first;
    }
    if (!fits) {
        return (Pattern){0};
    }
    shorten(&whole);
    return whole;
}

static Pattern pattern_of(Handle type, int level) {
    TypeEnvelope envelope = envelope_of(type);
    Pattern pattern = {0};
    if (envelope.is_large || level > MAX_NESTING) {
        return pattern;
    }
    if (!envelope.types) {
        return envelope.integers ? pattern : basic_pattern(type);
    }

    Recipe recipe;
    if (read_recipe(type, &recipe)) {
        pattern = recipe.type_count == 1
                      ? pattern_of(recipe.types[0], level + 1)
                      : struct_pattern(recipe.types, recipe.integers + 1, recipe.type_count, level);
    }
    free_recipe(&recipe);
    return pattern;
}

/* Writes a pattern out, as in MPI_INT or {MPI_INT, 3 MPI_DOUBLE}. */
static Number text_of(const Pattern *pattern) {
    char written[160];
    size_t length = 0;
    if (pattern->length <= 1) {
        return pattern->length ? intern_text(basic_names[pattern->basics[0]]) : 0;
    }

    int start = 0;
    while (start < pattern->length && length < sizeof written) {
        int end = start + 1;
        while (end < pattern->length && pattern->basics[end] == pattern->basics[start]) {
            end++;
        }

        char times[16] = "";
        if (end - start > 1) {
            snprintf(times, sizeof times, "%d ", end - start);
        }
        const char *prefix = start == 0 ? "{" : ", ";
        const char *suffix = end == pattern->length ? "}" : "";
        length += snprintf(written + length, sizeof written - length, "%s%s%s%s", prefix, times,
                           basic_names[pattern->basics[start]], suffix);
        start = end;
    }
    return length < sizeof written ? intern_text(written) : 0;
}

static struct {
    _Atomic Handle handle;
    Type type;
} cache[CACHE_SLOTS];

static uint64_t signature_hashes[MAX_DATATYPES];

uint64_t signature_hash_of(Number row) {
    return signature_hashes[row];
}

static uint64_t hash_pattern(const Pattern *pattern) {
    uint64_t hash = SEED;
    for (int i = 0; i < pattern->length; i++) {
        hash = mix(hash, hash_text(basic_names[pattern->basics[i]]));
    }
    return pattern->length ? hash : 0;
}

/* Returns the row of the record that holds a datatype, or 0 if there is no room for it. */
static int row_of(Datatype datatype, const Pattern *pattern) {
    static Datatype rows[MAX_DATATYPES];
    static int count = 1;
    for (int row = 1; row < count; row++) {
        if (memcmp(&rows[row], &datatype, sizeof datatype) == 0) {
            return row;
        }
    }
    if (count == MAX_DATATYPES) {
        return 0;
    }
    rows[count] = datatype;
    record->datatypes[count] = datatype;
    signature_hashes[count] = datatype.signature ? hash_pattern(pattern) : 0;
    record->header.datatypes = count + 1;
    return count++;
}

static COLD Type examine(Handle handle) {
    Pattern pattern = pattern_of(handle, 0);
    Shape shape;
    Datatype datatype = {
        .name = intern_text(type_name(handle).text),
        .is_predefined = find_shape(handle, &shape) && shape.is_predefined,
        .size = size_of(handle),
        .signature = text_of(&pattern),
        .signature_size = pattern.bytes,
    };
    return (Type){
        .text = datatype.signature,
        .size = datatype.size,
        /* Any part of a run of one basic type is still of that type. */
        .unit = pattern.length > 1 ? pattern.bytes : 1,
        .row = row_of(datatype, &pattern),
    };
}

Type type_of(Word word) {
    Handle handle = word;

    size_t slot = mix(0, handle) % CACHE_SLOTS;
    if (cache[slot].handle != handle || !handle) {
        /* A wrong handle must be refused by MPI in the program's own call, and not in one of ours.
         */
        if (!is_usable_type(handle)) {
            return (Type){0};
        }
        cache[slot].type = examine(handle);
        cache[slot].handle = handle;
    }
    return cache[slot].type;
}

int watch_type_free(Call *call) {
    const Handle *handle = (Handle *)call->args[0];
    if (handle) {
        cache[mix(0, *handle) % CACHE_SLOTS].handle = 0;
        forget_layout(*handle);
    }
    forget_checked_calls();
    return call_real(call);
}
