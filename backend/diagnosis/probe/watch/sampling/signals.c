/* Handles the timers' signal, and keeps it out of the program's way. */
#include "sampler.h"
#include <dlfcn.h>
#include <errno.h>
#include <unistd.h>

/* This is the process that has claimed the signal, or 0 once the program has taken it back. */
static _Atomic pid_t claimant;

static void take_sample(SampledThread *thread, Number time, const ucontext_t *context) {
    Spot spot = {0};
    switch (find_spot(context, thread->stack, &spot)) {
    case COMPUTING:
        add_atomically(&thread->published->busy, time);
        add_sample(&spot, time, has_used_file && !is_in_file_call);
        break;
    case SPINNING:
        add_atomically(&thread->published->spinning, time);
        break;
    case IN_PROBE:
        break;
    }
    has_used_file = false;
}

static void on_timer(int signal_number, siginfo_t *info, void *context) {
    (void)signal_number;
    SampledThread *thread = this_thread;
    if (!is_sampling || !thread || !thread->is_counting || info->si_code != SI_TIMER) {
        return;
    }

    /* The kernel looks at timers only at its ticks, and not during a long system call. */
    Number time = (1 + (Number)info->si_overrun) * SAMPLE_INTERVAL_NS;
    thread->sampled_until += time;
    if (!depth && !fortran_caller) {
        int error = errno;
        take_sample(thread, time, context);
        errno = error;
    }
}

bool claim_sample_signal(void) {
    struct sigaction action;
    if (sigaction(SAMPLE_SIGNAL, NULL, &action) != 0 || action.sa_handler != SIG_DFL) {
        return false;
    }
    /* No other handler may run inside this one, since it might leave with a long jump. */
    action = (struct sigaction){.sa_sigaction = on_timer,
                                .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};
    sigfillset(&action.sa_mask);
    if (sigaction(SAMPLE_SIGNAL, &action, NULL) != 0) {
        return false;
    }
    claimant = getpid();
    return true;
}

int is_sampling_handler(const void *handler) {
    return handler == (const void *)on_timer;
}

void before_handler_change(int signal_number) {
    if (signal_number != SAMPLE_SIGNAL || claimant != getpid()) {
        return;
    }
    claimant = 0;
    stop_timers();
    /* Setting the default discards the signals that are still pending. */
    sigaction(SAMPLE_SIGNAL, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
}

typedef int MaskSetter(int, const sigset_t *, sigset_t *);

/* A blocked signal would stay pending, where sigwait would take it and sigsuspend would wake for
 * it. So a thread's timer stands still for as long as the thread blocks the signal. */
static int set_mask(MaskSetter *real, int how, const sigset_t *signals, sigset_t *previous) {
    SampledThread *thread = this_thread;
    if (!thread || !signals) {
        return real(how, signals, previous);
    }
    bool is_named = sigismember(signals, SAMPLE_SIGNAL);
    bool blocks = is_named && how != SIG_UNBLOCK;
    bool is_affected = is_named || how == SIG_SETMASK;
    if (!is_affected || blocks == thread->blocks_signal || thread->process != getpid()) {
        return real(how, signals, previous);
    }

    if (blocks) {
        thread->blocks_signal = true;
        update_timer(thread);
    }
    int status = real(how, signals, previous);
    if (!blocks && status == 0) {
        thread->blocks_signal = false;
        update_timer(thread);
    }
    return status;
}

/* The real function is looked up early, since the first call may come from a signal handler. */
#define MASK_SETTER(name)                                            \
    static MaskSetter *real_##name;                                  \
    __attribute__((constructor)) static void find_##name(void) {     \
        real_##name = dlsym(RTLD_NEXT, #name);                       \
    }                                                                \
    int name(int how, const sigset_t *signals, sigset_t *previous) { \
        if (!real_##name)                                            \
            find_##name();                                           \
        return set_mask(real_##name, how, signals, previous);        \
    }
MASK_SETTER(sigprocmask)
MASK_SETTER(pthread_sigmask)
