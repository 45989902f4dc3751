/* Keeps the known blocks of the heap, and the last few that were freed.
 *
 * Every malloc and free of the process comes through here, so the usual case of each is one or two
 * loads. Writers take a lock. Readers take none, and give up if a writer has come between. */
#include "heap.h"
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

enum { MAX_BLOCKS = 4096, FILTER_SLOTS = 1 << 15, MAX_FREED = 4, MAX_OBSERVERS = 4 };

/* These are sorted by address. */
static HeapBlock blocks[MAX_BLOCKS];
static int block_count;
/* Each slot counts the known blocks whose addresses hash to it. */
static _Atomic uint16_t filter[FILTER_SLOTS];

static HeapBlock freed[MAX_FREED];
/* All of the freed blocks lie between these addresses. */
static _Atomic uintptr_t freed_start, freed_end;

/* This is odd while a writer is at work. */
static atomic_uint version;

static FreeObserver *observers[MAX_OBSERVERS];
static int observer_count;
static bool is_forked;
static const char *first_break;

static void lock_heap(void) {
    while (atomic_fetch_or(&version, 1) & 1) {
        sched_yield();
    }
}

static void unlock_heap(void) {
    atomic_store_explicit(&version, (version | 1) + 1, memory_order_release);
}

static unsigned begin_reading(void) {
    return atomic_load_explicit(&version, memory_order_acquire) & ~1u;
}

static bool has_read_well(unsigned begun_at) {
    atomic_thread_fence(memory_order_acquire);
    return atomic_load_explicit(&version, memory_order_relaxed) == begun_at;
}

/* A child must not write to its parent's record, nor wait for a thread that it does not have. */
static void after_fork(void) {
    is_forked = true;
    version = 0;
}

__attribute__((constructor)) static void prepare_heap(void) {
    first_break = sbrk(0);
    pthread_atfork(NULL, NULL, after_fork);
}

static _Atomic uint16_t *filter_slot(const void *start) {
    return &filter[mix(SEED, (uintptr_t)start) % FILTER_SLOTS];
}

/* Returns the number of blocks that start at `address` or before it. */
static int blocks_up_to(const char *address) {
    int low = 0;
    int high = *(volatile int *)&block_count;
    while (low < high) {
        int middle = (low + high) / 2;
        if (blocks[middle].start <= address) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

bool find_heap_block(const void *address, HeapBlock *block) {
    unsigned begun_at = begin_reading();
    int before = blocks_up_to(address);
    if (before == 0) {
        return false;
    }
    *block = blocks[before - 1];
    return (const char *)address <= block->end && has_read_well(begun_at);
}

void remember_block(const void *start, size_t size) {
    lock_heap();
    int index = blocks_up_to(start);
    bool is_known = index > 0 && blocks[index - 1].start == start;
    HeapBlock block = {start, (const char *)start + size};
    if (is_known) {
        blocks[index - 1] = block;
    } else if (block_count < MAX_BLOCKS) {
        memmove(&blocks[index + 1], &blocks[index], (block_count - index) * sizeof *blocks);
        blocks[index] = block;
        block_count++;
        ++*filter_slot(start);
    }
    unlock_heap();
}

static void bound_freed_blocks(void) {
    uintptr_t start = UINTPTR_MAX;
    uintptr_t end = 0;
    for (int i = 0; i < MAX_FREED; i++) {
        HeapBlock block = freed[i];
        if (block.start) {
            start = (uintptr_t)block.start < start ? (uintptr_t)block.start : start;
            end = (uintptr_t)block.end > end ? (uintptr_t)block.end : end;
        }
    }
    atomic_store_explicit(&freed_start, start, memory_order_relaxed);
    atomic_store_explicit(&freed_end, end, memory_order_relaxed);
}

/* Only memory below the break is kept. Any other may go back to the kernel, and come again from an
 * mmap that is not seen here. */
static void remember_freed(HeapBlock block) {
    static unsigned next;
    if (first_break && block.start >= first_break && block.end <= (const char *)sbrk(0)) {
        freed[next] = block;
        next = (next + 1) % MAX_FREED;
        bound_freed_blocks();
    }
}

static __attribute__((noinline)) void remove_block(const void *start, const void *caller) {
    lock_heap();
    int index = blocks_up_to(start) - 1;
    if (index < 0 || blocks[index].start != start) {
        unlock_heap();
        return;
    }
    HeapBlock block = blocks[index];
    block_count--;
    memmove(&blocks[index], &blocks[index + 1], (block_count - index) * sizeof *blocks);
    --*filter_slot(start);
    if (caller) {
        remember_freed(block);
    }
    unlock_heap();

    bool is_observed = caller && record && depth == 0 && !is_forked;
    for (int i = 0; is_observed && i < observer_count; i++) {
        observers[i](block, caller);
    }
}

void forget_block(const void *start, const void *caller) {
    if (atomic_load_explicit(filter_slot(start), memory_order_relaxed)) {
        remove_block(start, caller);
    }
}

static bool overlaps(HeapBlock first, HeapBlock second) {
    return first.start < second.end && second.start < first.end;
}

static __attribute__((noinline)) void forget_freed_within(HeapBlock reused) {
    for (int i = 0; i < MAX_FREED; i++) {
        if (overlaps(freed[i], reused)) {
            lock_heap();
            freed[i] = (HeapBlock){0};
            bound_freed_blocks();
            unlock_heap();
        }
    }
}

void note_reuse(const void *start, size_t size) {
    /* An allocator rounds a size up, and a program may use what malloc_usable_size grants. */
    enum { MAX_SLACK = 64 };

    uintptr_t end = (uintptr_t)start + size + MAX_SLACK;
    if ((uintptr_t)start < atomic_load_explicit(&freed_end, memory_order_relaxed) &&
        end > atomic_load_explicit(&freed_start, memory_order_relaxed)) {
        forget_freed_within((HeapBlock){start, (const char *)end});
    }
}

bool was_freed(const void *address) {
    if ((uintptr_t)address >= freed_end || (uintptr_t)address < freed_start) {
        return false;
    }
    unsigned begun_at = begin_reading();
    HeapBlock byte = {address, (const char *)address + 1};
    for (int i = 0; i < MAX_FREED; i++) {
        if (overlaps(freed[i], byte)) {
            return has_read_well(begun_at);
        }
    }
    return false;
}

void observe_frees(FreeObserver *observer) {
    if (observer_count < MAX_OBSERVERS) {
        observers[observer_count++] = observer;
    }
}

CallSite *freeing_site(const void *caller) {
    static const Function FREE = {.name = "free"};
    return site_of(&FREE, caller);
}
