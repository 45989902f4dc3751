/* Gives each thread a timer on its processor clock, and a stack for the timer's signal.
 *
 * Threads may start before MPI_Init, so every thread is prepared as it starts. */
#include "sampler.h"
#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The program's own handlers may run on the signal stack too. */
enum { SIGNAL_STACK_BYTES = 1 << 20, GUARD_BYTES = 1 << 16 };

enum { MIN_SIGNAL_STACK_BYTES = 32 << 10 };

THREAD_LOCAL SampledThread *this_thread;
atomic_bool is_sampling;

/* The first slot is kept for the main thread. */
static SampledThread threads[MAX_SAMPLED_THREADS];

static bool should_run(const SampledThread *thread) {
    return is_sampling && thread->is_counting && !thread->blocks_signal &&
           !thread->has_small_signal_stack;
}

void update_timer(SampledThread *thread) {
    int error = errno;
    bool runs;
    /* Another thread may change a flag meanwhile, and its own update may come before this one. */
    do {
        runs = should_run(thread);
        struct itimerspec wanted = {{0, SAMPLE_INTERVAL_NS},
                                    {0, runs ? thread->until_next_sample_ns : 0}};
        struct itimerspec before = {{0, 0}, {0, 0}};
        syscall(SYS_timer_settime, thread->timer, 0, &wanted, &before);
        if (before.it_value.tv_nsec > 0) {
            thread->until_next_sample_ns = before.it_value.tv_nsec;
        }
    } while (runs != should_run(thread));
    errno = error;
}

static void start_counting(SampledThread *thread) {
    Number index = thread - threads;
    Number count = record->sampling.threads;
    while (count <= index &&
           !__atomic_compare_exchange_n(&record->sampling.threads, &count, index + 1, false,
                                        __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
    thread->published = &record->thread_times[index];
    thread->sampled_until = read_clock(thread->clock);
    thread->is_counting = true;
    update_timer(thread);
}

/* A thread has no samples while it blocks the signal, or if it ends before its first. */
static void stop_counting(SampledThread *thread) {
    if (!atomic_exchange(&thread->is_counting, false)) {
        return;
    }
    Number unsampled = read_clock(thread->clock) - thread->sampled_until;
    if (thread == threads) {
        Number outside_mpi = now() - record->header.in_mpi;
        Number room = outside_mpi - thread->published->busy - thread->published->spinning;
        unsampled = unsampled < room ? unsampled : room;
    }
    if (unsampled > 0) {
        add_atomically(&thread->published->busy, unsampled);
    }
}

static void for_each_thread(void (*action)(SampledThread *)) {
    pid_t process = getpid();
    for (int i = 0; i < MAX_SAMPLED_THREADS; i++) {
        if (threads[i].process == process) {
            action(&threads[i]);
        }
    }
}

/* A signal takes several kilobytes of stack, which a small thread or a coroutine may not have. The
 * slot keeps the memory for its next thread. */
static bool provide_signal_stack(SampledThread *thread) {
    stack_t current;
    if (sigaltstack(NULL, &current) == 0 && !(current.ss_flags & SS_DISABLE)) {
        return current.ss_size >= MIN_SIGNAL_STACK_BYTES;
    }
    if (!thread->signal_stack) {
        char *memory = mmap(NULL, GUARD_BYTES + SIGNAL_STACK_BYTES, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
        if (memory == MAP_FAILED) {
            return false;
        }
        mprotect(memory, GUARD_BYTES, PROT_NONE);
        thread->signal_stack = memory + GUARD_BYTES;
    }
    return sigaltstack(&(stack_t){.ss_sp = thread->signal_stack, .ss_size = SIGNAL_STACK_BYTES},
                       NULL) == 0;
}

/* The kernel ends a process whose signal does not fit on the stack that it has given. */
int sigaltstack(const stack_t *wanted, stack_t *previous) {
    SampledThread *thread = this_thread;
    if (wanted && thread && thread->process == getpid()) {
        thread->has_small_signal_stack =
            !(wanted->ss_flags & SS_DISABLE) && wanted->ss_size < MIN_SIGNAL_STACK_BYTES;
        update_timer(thread);
    }
    return syscall(SYS_sigaltstack, wanted, previous);
}

static AddressRange own_stack(void) {
    /* A main thread's stack without a limit is said to reach down to the next mapping. */
    const size_t max_bytes = (size_t)4 << 30;

    pthread_attr_t attributes;
    void *lowest = NULL;
    size_t size = 0;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &lowest, &size);
        pthread_attr_destroy(&attributes);
    }
    uintptr_t end = (uintptr_t)lowest + size;
    return (AddressRange){end - (size < max_bytes ? size : max_bytes), end};
}

/* Gives the calling thread a timer that does not run yet. Returns false if it cannot have one. */
static bool prepare_thread(SampledThread *thread) {
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SAMPLE_SIGNAL};
    event._sigev_un._tid = syscall(SYS_gettid);
    if (pthread_getcpuclockid(pthread_self(), &thread->clock) != 0 ||
        syscall(SYS_timer_create, thread->clock, &event, &thread->timer) != 0) {
        return false;
    }

    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    thread->blocks_signal = sigismember(&blocked, SAMPLE_SIGNAL);
    thread->has_small_signal_stack = !provide_signal_stack(thread);
    thread->stack = own_stack();
    thread->until_next_sample_ns = SAMPLE_INTERVAL_NS;
    thread->is_counting = false;
    this_thread = thread;
    thread->process = getpid();
    return true;
}

static void on_thread_end(void *slot) {
    SampledThread *thread = slot;
    this_thread = NULL;
    if (thread->process == getpid()) {
        stop_counting(thread);
        thread->process = 0;
        syscall(SYS_timer_delete, thread->timer);
    }
    stack_t current;
    if (sigaltstack(NULL, &current) == 0 && current.ss_sp == thread->signal_stack) {
        sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
    }
    thread->is_taken = false;
}

static void *run_sampled(void *slot) {
    SampledThread *thread = slot;
    void *result;
    if (prepare_thread(thread) && is_sampling) {
        start_counting(thread);
    }
    pthread_cleanup_push(on_thread_end, thread);
    result = thread->routine(thread->argument);
    pthread_cleanup_pop(true);
    return result;
}

static SampledThread *take_slot(void) {
    for (int i = 1; i < MAX_SAMPLED_THREADS; i++) {
        if (!threads[i].is_taken && !atomic_exchange(&threads[i].is_taken, true)) {
            return &threads[i];
        }
    }
    return NULL;
}

int create_sampled_thread(ThreadCreator *create, pthread_t *thread,
                          const pthread_attr_t *attributes, void *(*routine)(void *),
                          void *argument) {
    bool may_be_sampled = !depth && (is_sampling || !record);
    SampledThread *slot = may_be_sampled ? take_slot() : NULL;
    if (!slot) {
        return create(thread, attributes, routine, argument);
    }
    slot->routine = routine;
    slot->argument = argument;
    int error = create(thread, attributes, run_sampled, slot);
    if (error) {
        slot->is_taken = false;
    }
    return error;
}

void start_timers(void) {
    if (!this_thread || this_thread->process != getpid()) {
        this_thread = NULL;
        prepare_thread(&threads[0]);
    }
    is_sampling = true;
    for_each_thread(start_counting);
}

void stop_timers(void) {
    if (atomic_exchange(&is_sampling, false)) {
        for_each_thread(update_timer);
    }
}

void count_unsampled_time(void) {
    for_each_thread(stop_counting);
}
