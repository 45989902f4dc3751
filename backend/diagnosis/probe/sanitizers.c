/* Puts into plain words why a sanitizer stops a rank, and answers questions about memory.
 *
 * A sanitizer aborts once it has printed its report. Before that, the probe marks a line
 * "check KIND SENTENCE", in which the sentence may be missing. */
#define _GNU_SOURCE
#include "sanitizers.h"
#include "probe.h"
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool has_address_sanitizer;

static struct {
    const char *(*region_is_poisoned)(const void *, size_t);
    const char *(*locate_address)(const void *, char *, size_t, const char **, size_t *);
    void (*get_shadow_mapping)(size_t *, size_t *);
    void (*poison_memory_region)(const void *, size_t);
    void (*unpoison_memory_region)(const void *, size_t);
    const char *(*get_report_description)(void);
    const char *(*get_report_address)(void);
    int (*get_report_access_type)(void);
    size_t (*get_report_access_size)(void);
    void (*set_error_report_callback)(void (*)(const char *));
} asan;

static void on_asan_report(const char *report);

__attribute__((constructor)) static void find_address_sanitizer(void) {
#define FIND(name) (asan.name = dlsym(RTLD_DEFAULT, "__asan_" #name))
    has_address_sanitizer = FIND(region_is_poisoned) && FIND(locate_address) &&
                            FIND(get_shadow_mapping) && FIND(poison_memory_region) &&
                            FIND(unpoison_memory_region) && FIND(get_report_description) &&
                            FIND(get_report_address) && FIND(get_report_access_type) &&
                            FIND(get_report_access_size) && FIND(set_error_report_callback);
    if (has_address_sanitizer) {
        asan.set_error_report_callback(on_asan_report);
    }
    /* The program must not take a failed search for one of its own. */
    dlerror();
}

const char *first_poisoned(const char *start, size_t size) {
    return asan.region_is_poisoned(start, size);
}

void poison_bytes(const char *start, size_t size) {
    asan.poison_memory_region(start, size);
}

void unpoison_bytes(const char *start, size_t size) {
    asan.unpoison_memory_region(start, size);
}

static const unsigned char *shadow_address(const char *address) {
    size_t scale, offset;
    asan.get_shadow_mapping(&scale, &offset);
    return (const unsigned char *)(((uintptr_t)address >> scale) + offset);
}

enum Shadow shadow_at(const char *address) {
    return first_poisoned(address, 1) ? *shadow_address(address) : 0;
}

enum Poison poison_at(const char *address) {
    const unsigned char *shadow = shadow_address(address);
    /* A small value counts the usable bytes of a word, and the next one says what follows them. */
    switch (*shadow < LOWEST_SHADOW_CODE ? shadow[1] : *shadow) {
    case FREED_HEAP:
        return FREED;
    case AFTER_RETURN:
    case AFTER_SCOPE:
        return OUT_OF_SCOPE;
    case POISONED_BY_USER:
    case CONTAINER_OVERFLOW:
        return POISONED_ON_PURPOSE;
    default:
        return OUTSIDE_OBJECTS;
    }
}

/* A literal and a temporary have names that no program could give. */
static void add_words(SanitizedObject *object, const char *name) {
    char *words = object->words;
    if (object->is_on_heap) {
        snprintf(words, sizeof object->words, "an allocated block of %zu bytes", object->size);
    } else if (*name && !strchr("*<", *name)) {
        snprintf(words, sizeof object->words, "the variable %s, of %zu bytes", name, object->size);
    } else {
        snprintf(words, sizeof object->words, "an object of %zu bytes", object->size);
    }
}

bool find_sanitized_object(const char *address, SanitizedObject *object) {
    char name[64] = "";
    *object = (SanitizedObject){0};
    const char *kind =
        asan.locate_address(address, name, sizeof name, &object->start, &object->size);
    if (!kind || !object->start) {
        return false;
    }
    object->is_on_heap = strcmp(kind, "heap") == 0;
    /* The name of a local variable may end in its line. */
    name[strcspn(name, ":")] = '\0';
    add_words(object, name);
    return true;
}

/* Finds the object in the text of a report. AddressSanitizer cannot be asked while it reports,
 * since it holds its own locks then. */
static bool find_reported_object(const char *report, SanitizedObject *object) {
    const char *on_heap = strstr(report, "-byte region [");
    const char *global = strstr(report, " global variable '");
    const char *local = strstr(report, " <== Memory access at offset ");
    char name[64] = "";
    void *start, *end;
    size_t first, last, accessed;

    if (on_heap && sscanf(on_heap, "-byte region [%p,%p)", &start, &end) == 2) {
        *object = (SanitizedObject){start, (char *)end - (char *)start, .is_on_heap = true};
    } else if (global && sscanf(global, " global variable '%63[^']' %*[^(](%p) of size %zu", name,
                                &start, &last) == 3) {
        *object = (SanitizedObject){start, last};
    } else if (local && sscanf(local, " <== Memory access at offset %zu", &accessed) == 1) {
        /* The line begins with the variable's offsets in its frame. */
        const char *line = memrchr(report, '\n', local - report);
        if (!line || sscanf(line, " [%zu, %zu) '%63[^']", &first, &last, name) < 2) {
            return false;
        }
        *object = (SanitizedObject){asan.get_report_address() - accessed + first, last - first};
    } else {
        return false;
    }
    add_words(object, name);
    return true;
}

static void mark_check(const char *kind, const char *sentence) {
    static char line[500];
    snprintf(line, sizeof line, "check %.80s %.400s", kind, sentence);
    line[strcspn(line, "\n")] = '\0';
    mark(line, 0);
}

/* Writes a sentence on the access that AddressSanitizer has refused. */
static void describe_access(const char *report, char *sentence, size_t room) {
    const char *address = asan.get_report_address();
    size_t size = asan.get_report_access_size();
    const char *verb = asan.get_report_access_type() ? "wrote" : "read";
    static SanitizedObject object;
    if (!size || !first_poisoned(address, size) || !find_reported_object(report, &object)) {
        return;
    }

    const char *bytes = size == 1 ? "byte" : "bytes";
    ptrdiff_t offset = address - object.start;
    switch (poison_at(first_poisoned(address, size))) {
    case FREED:
        snprintf(sentence, room, "It %s %zu %s in %s, which had been freed.", verb, size, bytes,
                 object.words);
        break;
    case OUT_OF_SCOPE:
        snprintf(sentence, room, "It %s %zu %s in %s, whose function or block had ended.", verb,
                 size, bytes, object.words);
        break;
    case OUTSIDE_OBJECTS:
        if (offset < 0) {
            snprintf(sentence, room, "It %s %zu %s before the start of %s.", verb, size, bytes,
                     object.words);
        } else if (size <= sizeof(double) && offset % size == 0 && object.size % size == 0) {
            snprintf(sentence, room,
                     "It %s beyond the end of %s. That has room for %zu %s of this size, and would "
                     "need %zu.",
                     verb, object.words, object.size / size,
                     object.size == size ? "element" : "elements", (size_t)offset / size + 1);
        } else {
            snprintf(sentence, room, "It %s %zu %s, and went past the end of %s.", verb, size,
                     bytes, object.words);
        }
        break;
    case POISONED_ON_PURPOSE:
        break;
    }
}

static void on_asan_report(const char *report) {
    static char sentence[400];
    describe_access(report, sentence, sizeof sentence);
    if (*sentence && is_the_rank()) {
        mark_check(asan.get_report_description(), sentence);
    }
}

/* This is called before the report is written. */
void __asan_on_error(void) {
    if (has_address_sanitizer && is_the_rank()) {
        watch_on_bad_access();
        mark_check(asan.get_report_description(), "");
    }
}

void __ubsan_on_report(void) {
    void (*describe)(const char **, const char **, const char **, unsigned *, unsigned *, char **) =
        dlsym(RTLD_DEFAULT, "__ubsan_get_current_report_data");
    const char *kind, *message, *file;
    unsigned line, column;
    char *address;
    /* Outside strict mode the program goes on, and may fail for another reason. */
    if (describe && is_the_rank() && getenv("SKEP_STRICT")) {
        describe(&kind, &message, &file, &line, &column, &address);
        mark_check(kind, message);
    }
}
