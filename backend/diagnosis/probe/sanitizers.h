/* Asks AddressSanitizer about memory, in a program that was built with it. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#pragma GCC visibility push(hidden)

/* The functions below may be called only if this is set. */
extern bool has_address_sanitizer;

/* AddressSanitizer keeps a shadow byte for every 8 bytes of memory. These are its values, as the
 * legend beneath each report lists them. */
enum Shadow {
    LOWEST_SHADOW_CODE = 0x80,
    FIRST_STACK_REDZONE = 0xf1,
    LAST_STACK_REDZONE = 0xf3,
    AFTER_RETURN = 0xf5,
    POISONED_BY_USER = 0xf7,
    AFTER_SCOPE = 0xf8,
    CONTAINER_OVERFLOW = 0xfc,
    FREED_HEAP = 0xfd,
};

/* This says why AddressSanitizer forbids a byte. */
enum Poison { OUTSIDE_OBJECTS, FREED, OUT_OF_SCOPE, POISONED_ON_PURPOSE };

/* A variable, or a block of the heap. */
typedef struct {
    const char *start;
    size_t size;
    bool is_on_heap;
    /* The words for it in a sentence, such as "the variable cells, of 40 bytes". */
    char words[128];
} SanitizedObject;

/* Returns the first of these bytes that the program must not touch, or NULL. */
const char *first_poisoned(const char *start, size_t size);
enum Poison poison_at(const char *address);
/* Returns the shadow of a byte that the program must not touch, or 0 if it may. */
enum Shadow shadow_at(const char *address);
void poison_bytes(const char *start, size_t size);
void unpoison_bytes(const char *start, size_t size);
/* Finds the object that holds `address`, or else the one that is nearest. This is slow. */
bool find_sanitized_object(const char *address, SanitizedObject *object);

#pragma GCC visibility pop
