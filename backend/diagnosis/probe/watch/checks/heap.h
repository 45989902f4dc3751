/* Says which blocks the program has allocated, and tells other checks when one is freed.
 *
 * Only some blocks are known: those that the program's own executable got from malloc and its kin,
 * from new, from ALLOCATE or from MPI_Alloc_mem. So nothing follows from not finding an address. */
#pragma once
#include "../watch.h"
#pragma GCC visibility push(hidden)

/* The bytes that the program has asked for are those from `start` to just before `end`. */
typedef struct {
    const char *start, *end;
} HeapBlock;

/* Finds the block that holds `address`, or that ends just before it. This takes no lock. */
bool find_heap_block(const void *address, HeapBlock *block);

/* Returns whether `address` is in a block that was freed lately, and whose memory nobody has been
 * given since. */
bool was_freed(const void *address);

/* An observer is called just before the program frees or reallocates a known block, so the memory
 * can still be read. The watch has begun by then, the thread is not inside MPI, and the record is
 * not locked. `caller` is the return address of the call that frees. */
typedef void FreeObserver(HeapBlock block, const void *caller);

/* Adds an observer for good. Call this from a constructor. */
void observe_frees(FreeObserver *observer);

/* Returns the site of a call that frees, for a report. The record must not be locked. */
CallSite *freeing_site(const void *caller);

/* The rest is for allocators.c. */

void remember_block(const void *start, size_t size);
/* The program is about to free `start`, which may be any pointer. Without a `caller`, the block
 * stays allocated and is only no longer known. */
void forget_block(const void *start, const void *caller);
/* This must be called for every allocation, whoever has asked for it. */
void note_reuse(const void *start, size_t size);

#pragma GCC visibility pop
