/* Checks that the memory of MPI_Win_create lasts as long as its window. */
#include "../../sanitizers.h"
#include "../checks/heap.h"
#include "window.h"
#include <pthread.h>

static bool has_own_memory(const Window *window) {
    return window->flavor == OWN_MEMORY && window->bytes > 0 && window->base;
}

/* Marks the windows in the block if there is a site, and returns whether there are any. */
static bool mark_windows_in(HeapBlock block, const CallSite *site) {
    bool is_any = false;
    lock();
    for (Window *window = windows; window; window = window->next) {
        if (has_own_memory(window) && !window->freed_at && block.start <= window->base &&
            window->base < block.end) {
            window->freed_at = site;
            is_any = true;
        }
    }
    unlock();
    return is_any;
}

static void on_free(HeapBlock block, const void *caller) {
    if (windows && mark_windows_in(block, NULL)) {
        mark_windows_in(block, freeing_site(caller));
    }
}

__attribute__((constructor)) static void observe_window_memory(void) {
    observe_frees(on_free);
}

void find_stack(Window *window) {
    static THREAD_LOCAL void *start;
    static THREAD_LOCAL size_t size;
    if (!has_own_memory(window)) {
        return;
    }
    pthread_attr_t attributes;
    if (!size && pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &start, &size);
        pthread_attr_destroy(&attributes);
    }

    /* The reported stack may span much more than is in use, so only its living part counts. */
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    uintptr_t base = (uintptr_t)window->base;
    uintptr_t end = (uintptr_t)start + size;
    if ((uintptr_t)start <= here && here < base && base < end) {
        window->stack_start = (uintptr_t)start;
        window->stack_end = end;
    }
}

/* Returns whether the window's memory lies below the frame of the function that makes this call.
 * That frame begins above the call's return address, which lies a little above the Call itself. */
static bool has_frame_returned(const Window *window, const Call *call) {
    enum { MAX_WORDS = 128 };

    uintptr_t start = (uintptr_t)(call + 1);
    if (start < window->stack_start || start >= window->stack_end) {
        return false;
    }
    for (int i = 0; i < MAX_WORDS; i++) {
        uintptr_t address = start + i * sizeof(Word);
        if (address < window->stack_end && *(const volatile Word *)address == (Word)call->caller) {
            return (uintptr_t)window->base <= address;
        }
    }
    return (uintptr_t)window->base < start;
}

void check_window_memory(Window *window, const Call *call) {
    if (window->is_memory_reported || !has_own_memory(window)) {
        return;
    }
    /* AddressSanitizer also knows of a variable whose block has ended, or whose function was
     * inlined. */
    enum Shadow shadow = has_address_sanitizer ? shadow_at(window->base) : 0;
    bool has_returned = shadow == AFTER_RETURN || shadow == AFTER_SCOPE ||
                        (window->stack_end && has_frame_returned(window, call));
    bool is_freed = window->freed_at || shadow == FREED_HEAP;
    window->is_memory_reported = has_returned || is_freed;

    if (is_freed) {
        const char *advice = "Free a window's memory only after MPI_Win_free.";
        if (window->freed_at) {
            report(
                (Mistake){.rule = WINDOW_ACCESS,
                          .site = window->site,
                          .other_site = window->freed_at,
                          .advice = advice},
                "made a window{here}, and freed its memory{there} while the window still existed.");
        } else {
            report((Mistake){.rule = WINDOW_ACCESS,
                             .site = window->site,
                             .other_site = call->site,
                             .advice = advice},
                   "made a window{here}, and had freed its memory when it called %s{there}.",
                   name_of(call->site));
        }
    } else if (has_returned) {
        report((Mistake){.rule = WINDOW_ACCESS,
                         .site = window->site,
                         .other_site = call->site,
                         .advice = "A window's memory must last until MPI_Win_free. Get it from "
                                   "MPI_Win_allocate or malloc."},
               "made a window{here} from a local variable, which no longer existed when it called "
               "%s{there}.",
               name_of(call->site));
    }
}
