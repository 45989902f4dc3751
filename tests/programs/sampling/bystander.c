/* A correct program that does all that a sampler's signals could disturb. It fails at the first
 * thing that goes otherwise than it would without Skep. */
#define _GNU_SOURCE
#include <assert.h>
#include <limits.h>
#include <mpi.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

static volatile sig_atomic_t signals_seen;

static double thread_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

/* This takes long enough for several samples. */
static void compute(void) {
    for (double end = thread_seconds() + 0.02; thread_seconds() < end;) {
    }
}

static void count_signal(int signal_number) {
    (void)signal_number;
    signals_seen++;
}

static void sleep_between_steps(void) {
    for (double end = thread_seconds() + 0.04; thread_seconds() < end;) {
        assert(ppoll(NULL, 0, &(struct timespec){0, 1}, NULL) == 0);
    }
}

static void wait_for_any_signal(void) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    compute();
    assert(sigtimedwait(&all, NULL, &(struct timespec){0, 0}) == -1);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* This is the timer that gprof uses. */
static void use_profiling_timer(void) {
    signal(SIGPROF, count_signal);
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value = {0, 1000}}, NULL);
    while (!signals_seen) {
    }
    compute();
    assert(signals_seen == 1);
}

static void use_tiny_signal_stack(void) {
    static char stack[2048];
    stack_t before;
    if (sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, &before) == 0) {
        compute();
        sigaltstack(&before, NULL);
    }
}

/* A signal would not fit on the coroutine's stack, and would overwrite the bytes below it. */
static void *run_coroutine(void *unused) {
    static struct {
        char below[8192], stack[1024];
    } memory;

    static ucontext_t coroutine, caller;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = memory.stack, .ss_size = sizeof memory.stack};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, compute, 0);
    swapcontext(&caller, &coroutine);
    for (size_t i = 0; i < sizeof memory.below; i++) {
        assert(memory.below[i] == 0);
    }
    return unused;
}

static void start_small_thread(void) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 2 * PTHREAD_STACK_MIN);
    assert(pthread_create(&thread, &attributes, run_coroutine, NULL) == 0);
    pthread_join(thread, NULL);
}

static void start_program(void) {
    pid_t child = fork();
    if (child == 0) {
        compute();
        execl("/bin/true", "true", NULL);
    }
    int status;
    assert(waitpid(child, &status, 0) == child && status == 0);
}

static void handle_urgent_signal(void) {
    signals_seen = 0;
    assert(signal(SIGURG, count_signal) == SIG_DFL);
    compute();
    raise(SIGURG);
    assert(signals_seen == 1);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    sleep_between_steps();
    wait_for_any_signal();
    use_profiling_timer();
    use_tiny_signal_stack();
    start_small_thread();
    start_program();
    handle_urgent_signal();
    MPI_Finalize();
    return 0;
}
