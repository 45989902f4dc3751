/* What every watched call does before and after MPI's own. */
#include "polls.h"
#include <sched.h>
#include <stdio.h>

THREAD_LOCAL int depth;
THREAD_LOCAL const void *fortran_caller;

bool has_threads;
static atomic_bool is_locked;
static int calls_under_way, own_operations;
static bool calls_overlap;

void lock(void) {
    /* The exchange waits for MPI's last stores to reach the other rank, which would double what the watch costs. */
    while (has_threads && atomic_exchange_explicit(&is_locked, true, memory_order_acquire))
        sched_yield();
    record->header.version |= 1;
    atomic_thread_fence(memory_order_release);
}

void unlock(void) {
    atomic_thread_fence(memory_order_release);
    record->header.version++;
    atomic_store_explicit(&is_locked, false, memory_order_release);
}

static COLD void resolve(Symbol *symbol, const void *caller) {
    int traits = symbol->function->traits;
    if (traits & STANDARD && symbol->has_many_arguments) {
        symbol->synchronous = symbol->has_large_counts ? NULL : exchange_synchronously;
    } else if (traits & STANDARD) {
        char name[32];
        const char *send = traits & PERSISTENT ? "Ssend_init" : traits & NONBLOCKING ? "Issend" : "Ssend";
        snprintf(name, sizeof name, "PMPI_%s%s", send, symbol->has_large_counts ? "_c" : "");
        symbol->synchronous = behind(name, caller);
    }
    symbol->real = behind(symbol->name, caller);
}

/* It also runs when an error handler throws an exception through the call. */
static void on_return(const void **outer_caller) {
    fortran_caller = *outer_caller;
    depth = 0;
}

HOT int dispatch(Call *call) {
    // cppcheck-suppress ctuuninitvar ; the caller sets what is read here
    Symbol *symbol = call->symbol;
    if (!symbol->real)
        resolve(symbol, call->caller);
    if (!(call->real = symbol->real))
        return ERR_UNSUPPORTED;
    if (!record)
        return call_real(call);
    if (has(call, UNTIMED))
        return symbol->function->handler(call);
    if (fortran_caller)
        call->caller = fortran_caller;
    if (depth) {
        /* A callback of the program's that communicates. The lock is not to be had: MPI may hold one of its own. */
        if (!has(call, APART) && !is_mpi_itself(call->caller) && !record->header.lost_at)
            record->header.lost_at = UNKNOWN;
        return call_real(call);
    }
    __attribute__((cleanup(on_return))) const void *outer_caller = fortran_caller;
    fortran_caller = NULL;
    depth = 1;
    if (is_strict && symbol->synchronous)
        call->real = symbol->synchronous;
    call->place = place_of(symbol->function, call->caller);
    return symbol->function->handler(call);
}

static void note_thread(void) {
    static const int *first_thread;
    if (!first_thread)
        first_thread = &depth;
    else if (first_thread != &depth)
        record->header.may_use_threads = true;
}

void enter(Call *call) {
    call->began = now();
    lock();
    note_thread();
    calls_overlap = calls_under_way++;
    own_operations = 0;
    call->place->shown->calls++;
    record->header.site = call->place->index;
    record->header.entered_at = call->began;
    record->header.awaited = 0;
    record->header.progress++;
}

Operation *own_operation(void) { return &record->header.own_operations[own_operations++]; }

static COLD void abandon(Call *call) {
    lock();
    leave(call, 1);
}

static void on_exception(Call **unfinished) {
    if (*unfinished)
        abandon(*unfinished);
}

int run(Call *call, enum Wait wait) {
    record->header.own = own_operations;
    record->header.wait = calls_overlap ? FOR_SOMETHING : wait;
    unlock();
    __attribute__((cleanup(on_exception))) Call *unfinished = call;
    int status = call_real(call);
    unfinished = NULL;
    lock();
    return status;
}

int leave(Call *call, int status) {
    /* Nobody can say what a call that failed has sent or received. */
    if (status && !has(call, APART))
        lose_track(call);
    add_time(call->place, call->began, now());
    record->header.wait = --calls_under_way ? FOR_SOMETHING : NOT_WAITING;
    record->header.progress++;
    unlock();
    return status;
}

/* Reading the clock costs more than a poll, so the more polls a site has made, the fewer are timed. The numbers
 * are primes, so as not to keep in step with a loop. */
static Number polls_per_sample(Number polls) { return polls < 61 ? 1 : polls < 100000 ? 61 : 509; }

static COLD int time_poll(Call *call) {
    Place *place = call->place;
    Number began = now();
    int status = call_real(call);
    Number ended = now();
    lock();
    note_thread();
    Number polls = place->shown->calls;
    add_time(place, ended - (ended - began) * (polls - place->last_timed), ended);
    place->last_timed = polls;
    place->untimed_until = polls + polls_per_sample(polls) - 1;
    unlock();
    return status;
}

int run_poll(Call *call) {
    count_poll(call->place);
    /* One address in mpi4py stands for many lines. */
    if (!call->place->is_in_mpi4py)
        atomic_store_explicit(&call->symbol->last_poller, call->place, memory_order_release);
    return call->place->shown->calls > call->place->untimed_until ? time_poll(call) : call_real(call);
}

void enter_found(void) {
    lock();
    record->header.progress++;
}

int watch_time(Call *call) {
    enter(call);
    return leave(call, run(call, FOR_SOMETHING));
}

int watch_unmodelled(Call *call) {
    enter(call);
    lose_track(call);
    return leave(call, run(call, FOR_SOMETHING));
}
