/* Asks AddressSanitizer about memory, in a program that was built with it. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#pragma GCC visibility push(hidden)

/* The functions below may be called only if this is set. */
extern bool has_address_sanitizer;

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
/* Finds the object that holds `address`, or else the one that is nearest. This is slow. */
bool find_sanitized_object(const char *address, SanitizedObject *object);

#pragma GCC visibility pop
