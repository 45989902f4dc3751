/* This is what every watched call does before and after MPI's own. */
#include "arguments/parameters.h"
#include "checks/busy_buffers.h"
#include "checks/check_call.h"
#include "checks/receive_guards.h"
#include "checks/wildcards.h"
#include "handles/handles.h"
#include "polls.h"
#include "variables/registers.h"
#include "threads/threads.h"
#include <sched.h>
#include <stdio.h>

THREAD_LOCAL int depth;
THREAD_LOCAL const void *fortran_caller;

bool has_threads;
static atomic_bool is_locked;
static int calls_under_way, blocking_operation_count;
static bool calls_overlap;

void lock(void) {
    /* The exchange is made only with threads. It waits for MPI's last stores to reach the other
     * rank, which would double what the watch costs. */
    while (has_threads && atomic_exchange_explicit(&is_locked, true, memory_order_acquire)) {
        sched_yield();
    }
    record->header.version |= 1;
    atomic_thread_fence(memory_order_release);
}

void unlock(void) {
    atomic_thread_fence(memory_order_release);
    record->header.version++;
    atomic_store_explicit(&is_locked, false, memory_order_release);
}

/* Returns the function that strict mode calls instead of a STANDARD send. */
static Real *synchronous_form(const Symbol *symbol, const void *caller) {
    /* Of these sends, only MPI_Sendrecv has many arguments. */
    if (symbol->has_many_arguments) {
        return symbol->has_large_counts ? NULL : exchange_synchronously;
    }

    int traits = symbol->function->traits;
    const char *send = "Ssend";
    if (traits & PERSISTENT) {
        send = "Ssend_init";
    } else if (traits & NONBLOCKING) {
        send = "Issend";
    }
    char name[32];
    snprintf(name, sizeof name, "PMPI_%s%s", send, symbol->has_large_counts ? "_c" : "");
    return find_real(name, caller);
}

static COLD void resolve(Symbol *symbol, const void *caller) {
    if (symbol->function->traits & STANDARD) {
        symbol->synchronous = synchronous_form(symbol, caller);
    }
    symbol->signature = signature_of(symbol->function);
    atomic_thread_fence(memory_order_release);
    symbol->real = find_real(symbol->name, caller);
}

/* This also runs when an error handler throws an exception through the call. */
static void on_return(const void **outer_caller) {
    fortran_caller = *outer_caller;
    depth = 0;
}

int pass_on(Call *call) {
    return call_real(call);
}

/* Runs a call that is made from inside MPI. A callback of the program's may make and free handles.
 */
static __attribute__((noinline)) int run_nested(Call *call) {
    Handler *handler = has_trait(call, UNTIMED) ? call->symbol->function->handler : pass_on;
    if (call->symbol->signature->changes_handles && !is_mpi_itself(call->caller)) {
        return follow_handles(call, handler);
    }
    return handler(call);
}

/* Runs a call that is only checked. The record has few sites, so it gets one only if it needs to.
 */
static __attribute__((noinline)) int run_untimed(Call *call) {
    Symbol *symbol = call->symbol;
    __attribute__((cleanup(on_return))) const void *outer_caller = fortran_caller;
    fortran_caller = NULL;
    depth = has_trait(call, GUARDED);
    call->site = symbol->signature->has_buffers ? site_of(symbol->function, call->caller) : NULL;
    CheckedCall *checked = call->site ? &call->site->checked : &symbol->checked;
    if (!is_checked_already(call, checked)) {
        return check_call(call, checked);
    }
    return symbol->function->handler(call);
}

HOT int dispatch(Call *call) {
    // cppcheck-suppress ctuuninitvar ; the caller sets what is read here
    Symbol *symbol = call->symbol;
    if (!symbol->real) {
        resolve(symbol, call->caller);
    }
    call->real = symbol->real;
    if (!call->real) {
        return ERR_UNSUPPORTED;
    }

    if (!record) {
        return call_real(call);
    }
    __attribute__((cleanup(end_guarded_call))) const enum Guarding guarding = begin_guarded_call();

    if (fortran_caller) {
        call->caller = fortran_caller;
    }
    if (depth) {
        /* A call from outside MPI's own code comes from a callback of the program's that
         * communicates. The record cannot be locked here, since MPI may hold a lock of its own. */
        if (!has_trait(call, NO_MESSAGES | UNTIMED) && !is_mpi_itself(call->caller) &&
            !record->header.lost_at) {
            record->header.lost_at = UNKNOWN;
        }
        return run_nested(call);
    }
    if (has_trait(call, UNTIMED)) {
        return run_untimed(call);
    }

    __attribute__((cleanup(on_return))) const void *outer_caller = fortran_caller;
    fortran_caller = NULL;
    depth = 1;
    if (is_strict && symbol->synchronous) {
        call->real = symbol->synchronous;
    }
    call->site = site_of(symbol->function, call->caller);
    if (!is_checked_already(call, &call->site->checked)) {
        return check_call(call, &call->site->checked);
    }
    return symbol->function->handler(call);
}

/* Notices calls from a second thread. Each thread has `depth` at an address of its own. */
static void note_thread(void) {
    static const int *first_thread;
    if (!first_thread) {
        first_thread = &depth;
    } else if (first_thread != &depth) {
        record->header.may_use_threads = true;
        /* C11's thrd_create starts a thread without calling pthread_create. */
        if (!has_threads) {
            record->header.has_unlisted_calls = true;
            has_threads = true;
        }
    }
}

void enter(Call *call) {
    call->began = now();
    lock();
    note_thread();
    if (has_threads) {
        begin_thread_call(call);
    }
    calls_overlap = calls_under_way > 0;
    calls_under_way++;
    blocking_operation_count = 0;

    call->site->published->calls++;
    record->header.site = call->site->index;
    record->header.entered_at = call->began;
    record->header.awaited = 0;
    record->header.progress++;
    check_against_busy_buffers(call);
}

Operation *next_blocking_operation(void) {
    return &record->header.blocking_operations[blocking_operation_count++];
}

static COLD void abandon(Call *call) {
    lock();
    leave(call, 1);
}

static void on_exception(Call **unfinished) {
    if (*unfinished) {
        abandon(*unfinished);
    }
}

int run(Call *call, enum Wait wait) {
    save_registers(&record->call_registers);
    record->header.blocking_operation_count = blocking_operation_count;
    record->header.wait = calls_overlap ? FOR_SOMETHING : wait;
    const Call *pausing = has_threads ? before_thread_call(wait) : NULL;
    unlock();
    if (pausing) {
        pause_with_buffers(pausing);
    }
    __attribute__((cleanup(on_exception))) Call *unfinished = call;
    if (is_strict && !has_trait(call, NONBLOCKING)) {
        steer_wildcard(call);
    }
    int status = call_real(call);
    unfinished = NULL;
    lock();
    if (has_threads && !status) {
        after_thread_call(call);
    }
    return status;
}

int leave(Call *call, int status) {
    /* Nobody can say what a call that failed has sent or received. */
    if (status && !has_trait(call, NO_MESSAGES)) {
        lose_track(call);
    }
    add_time(call->site, call->began, now());
    if (has_threads) {
        end_thread_call();
    }
    calls_under_way--;
    record->header.wait = calls_under_way > 0 ? FOR_SOMETHING : NOT_WAITING;
    record->header.progress++;
    unlock();
    return status;
}

/* Reading the clock costs more than a poll, so the more polls a site has made, the fewer are timed.
 * The numbers are primes, so as not to keep in step with a loop. */
static Number polls_per_sample(Number polls) {
    if (polls < 61) {
        return 1;
    }
    return polls < 100000 ? 61 : 509;
}

static void on_poll_return(const bool *unused) {
    (void)unused;
    lock();
    end_thread_call();
    unlock();
}

/* Only the polls that are timed are checked against the rules for threads. */
static int poll_among_threads(const Call *call) {
    lock();
    begin_thread_call(call);
    bool pauses = before_thread_call(NOT_WAITING) != NULL;
    unlock();
    __attribute__((cleanup(on_poll_return))) const bool is_inside = true;
    if (pauses) {
        let_others_run();
    }
    return call_real(call);
}

static COLD int time_poll(Call *call) {
    CallSite *site = call->site;
    Number began = now();
    int status = has_started_threads ? poll_among_threads(call) : call_real(call);
    Number ended = now();

    lock();
    note_thread();
    Number polls = site->published->calls;
    /* The polls that were not timed are taken to have lasted as long as this one. */
    Number estimate = (ended - began) * (polls - site->last_timed);
    add_time(site, ended - estimate, ended);
    site->last_timed = polls;
    site->untimed_until = polls + polls_per_sample(polls) - 1;
    unlock();
    return status;
}

int run_poll(Call *call) {
    count_poll(call->site);
    /* One address in mpi4py stands for many lines, and strict mode must see every call. */
    if (!call->site->is_in_mpi4py && !is_strict) {
        atomic_store_explicit(&call->symbol->last_poller, call->site, memory_order_release);
    }
    if (call->site->published->calls > call->site->untimed_until) {
        return time_poll(call);
    }
    return call_real(call);
}

void enter_found(void) {
    lock();
    record->header.progress++;
}

int watch_time(Call *call) {
    enter(call);
    if (has_trait(call, NONBLOCKING)) {
        return leave(call, run_other_nonblocking(call));
    }
    return leave(call, run(call, FOR_SOMETHING));
}

int watch_unmodelled(Call *call) {
    enter(call);
    lose_track(call);
    return leave(call, run(call, FOR_SOMETHING));
}
