/* The size and signature of datatypes.
 *
 * Whole numbers of two types hold the same sequence of basic types only if both repeat the same shortest pattern.
 * So that pattern, written out, is all that need be compared. */
#include "watch.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_PATTERN = 128, DEEPEST = 12, NAME_SIZE = 128, NAMED_TYPES = 128, CACHED = 1024 };

/* With a length of 0 it is too long, or may match anything. */
typedef struct {
    int length;
    int64_t bytes;
    unsigned char basics[LONGEST_PATTERN];
} Pattern;

static char basic_names[NAMED_TYPES][NAME_SIZE];

static int64_t size_of(Handle type) {
    int64_t size = 0;
    mpi.Type_size_x(type, &size);
    return size;
}

static Pattern basic_pattern(Handle type) {
    static const char *const PAIRS[] = {"FLOAT_INT", "DOUBLE_INT", "LONG_INT", "SHORT_INT", "LONG_DOUBLE_INT"};
    char name[NAME_SIZE] = "";
    int length, at = 0;
    mpi.Type_get_name(type, name, &length);
    bool is_unchecked = strncmp(name, "MPI_", 4) || name[4] == '2' || !strcmp(name, "MPI_PACKED");
    for (size_t pair = 0; pair < sizeof PAIRS / sizeof *PAIRS; pair++)
        is_unchecked |= !strcmp(name + 4, PAIRS[pair]);
    while (at < NAMED_TYPES && *basic_names[at] && strcmp(basic_names[at], name))
        at++;
    if (is_unchecked || at == NAMED_TYPES)
        return (Pattern){0};
    strcpy(basic_names[at], name);
    return (Pattern){1, size_of(type), {at}};
}

static void shorten(Pattern *pattern) {
    for (int period = 1; period < pattern->length; period++)
        if (pattern->length % period == 0 &&
            !memcmp(pattern->basics, pattern->basics + period, pattern->length - period)) {
            pattern->bytes /= pattern->length / period;
            pattern->length = period;
        }
}

typedef struct {
    int integers, addresses, types;
    bool is_large;
} Envelope;

static Envelope envelope_of(Handle type) {
    Envelope envelope = {0};
    int64_t integers, addresses, counts = 0, types;
    int combiner;
    /* The older function raises an error for a type that was made with large counts. */
    if (mpi.Type_get_envelope_c)
        mpi.Type_get_envelope_c(type, &integers, &addresses, &counts, &types, &combiner);
    if (!(envelope.is_large = counts))
        mpi.Type_get_envelope(type, &envelope.integers, &envelope.addresses, &envelope.types, &combiner);
    return envelope;
}

static Pattern pattern_of(Handle type, int level);

/* Only a struct has several parts, and `lengths` says how many there are of each. */
static Pattern struct_pattern(const Handle *parts, const int *lengths, int count, int level) {
    Pattern whole = {0}, first = {0};
    bool fits = true, is_uniform = true;
    for (int at = 0; at < count; at++) {
        int64_t bytes = lengths[at] * size_of(parts[at]);
        if (bytes <= 0)
            continue;
        Pattern part = pattern_of(parts[at], level + 1);
        if (!part.length || part.bytes <= 0)
            return (Pattern){0};
        first = first.length ? first : part;
        is_uniform &= part.length == first.length && !memcmp(part.basics, first.basics, part.length);
        for (; bytes > 0 && (fits &= whole.length + part.length <= LONGEST_PATTERN); bytes -= part.bytes) {
            memcpy(whole.basics + whole.length, part.basics, part.length);
            whole.length += part.length, whole.bytes += part.bytes;
        }
    }
    shorten(&whole);
    return is_uniform ? first : fits ? whole : (Pattern){0};
}

static Pattern pattern_of(Handle type, int level) {
    Envelope envelope = envelope_of(type);
    Pattern pattern = {0};
    if (envelope.is_large || level > DEEPEST)
        return pattern;
    if (!envelope.types)
        return envelope.integers ? pattern : basic_pattern(type);
    int *integers = calloc(envelope.integers + 1, sizeof *integers);
    intptr_t *addresses = calloc(envelope.addresses + 1, sizeof *addresses);
    Handle *parts = calloc(envelope.types, sizeof *parts);
    if (integers && addresses && parts &&
        !mpi.Type_get_contents(type, envelope.integers, envelope.addresses, envelope.types, integers, addresses, parts)) {
        pattern = envelope.types == 1 ? pattern_of(parts[0], level + 1)
                                      : struct_pattern(parts, integers + 1, envelope.types, level);
        for (int at = 0; at < envelope.types; at++) {
            Envelope part = envelope_of(parts[at]);
            if (part.types || part.is_large)
                mpi.Type_free(&parts[at]);
        }
    }
    free(integers), free(addresses), free(parts);
    return pattern;
}

/* MPI_INT, or {MPI_INT, 3 MPI_DOUBLE}. */
static Number text_of(const Pattern *pattern) {
    char written[160];
    size_t length = 0;
    if (pattern->length <= 1)
        return pattern->length ? text(basic_names[pattern->basics[0]]) : 0;
    for (int at = 0, run; at < pattern->length && length < sizeof written; at += run) {
        char times[16] = "";
        for (run = 1; at + run < pattern->length && pattern->basics[at + run] == pattern->basics[at];)
            snprintf(times, sizeof times, "%d ", ++run);
        length += snprintf(written + length, sizeof written - length, "%s%s%s%s", at ? ", " : "{", times,
                           basic_names[pattern->basics[at]], at + run == pattern->length ? "}" : "");
    }
    return length < sizeof written ? text(written) : 0;
}

static struct {
    _Atomic Handle handle;
    Type type;
} cache[CACHED];

static COLD Type examine(Handle handle) {
    Pattern pattern = pattern_of(handle, 0);
    return (Type){text_of(&pattern), size_of(handle)};
}

Type type_of(Word word) {
    Handle handle = word;
    /* MPI is to refuse a wrong one in the program's own call, and not in one of ours. */
    if (!may_be_type(handle) || handle == mpi.no_type)
        return (Type){0};
    size_t slot = mix(0, handle) % CACHED;
    if (cache[slot].handle != handle) {
        cache[slot].type = examine(handle);
        cache[slot].handle = handle;
    }
    return cache[slot].type;
}

int watch_type_free(Call *call) {
    const Handle *handle = (Handle *)call->args[0];
    if (handle)
        cache[mix(0, *handle) % CACHED].handle = 0;
    return call_real(call);
}
