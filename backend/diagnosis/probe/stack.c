/* Marks where a rank was when it crashed or gave up: a line "stack SIGNAL", with 0 for none, and
 * then a line "frame ADDRESS SYMBOL MODULE" for each call, the innermost first. Addresses are the
 * module's own.
 *
 * A crash may come from inside malloc, and an exit from a tiny stack, so all buffers are static. */
#define _GNU_SOURCE
#include "probe.h"
#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_FRAMES = 64, TIMEOUT_S = 2, SIGNAL_STACK_BYTES = 8 << 20, GUARD_BYTES = 1 << 16 };

static pid_t wrapper;
/* Only the thread that has set `is_capturing` may use the variables after it. */
static atomic_int is_capturing;
static void *frames[MAX_FRAMES];
static int last_signal, last_code;
/* The frame after this one is the interrupted instruction itself, and not a return address. */
static const void *trampoline;

static __thread __attribute__((tls_model("initial-exec"))) volatile enum {
    IDLE,
    WALKING,
    WRITING
} stage;

int is_the_rank(void) {
    return getppid() == wrapper;
}

static void write_frames(void) {
    static char program[PATH_MAX], text[1 << 16];
    stage = WRITING;
    const char *path = getenv("SKEP_PROBE");
    if (!path || readlink("/proc/self/exe", program, sizeof program - 1) < 0) {
        return;
    }

    size_t length = snprintf(text, sizeof text, "stack %d\n", last_signal);
    for (int i = 0; i < MAX_FRAMES && frames[i] && length < sizeof text - 2 * PATH_MAX; i++) {
        if (frames[i] == trampoline) {
            continue;
        }

        /* A return address is just past its call, and may belong to the next line. */
        int was_interrupted = i > 0 && frames[i - 1] == trampoline;
        const char *address = (const char *)frames[i] - (was_interrupted ? 0 : 1);
        Dl_info info;
        struct link_map *module;
        if (!dladdr1(address, &info, (void **)&module, RTLD_DL_LINKMAP)) {
            continue;
        }

        const char *symbol = info.dli_sname ? info.dli_sname : "-";
        const char *module_path = *module->l_name ? module->l_name : program;
        length += snprintf(text + length, sizeof text - length, "frame %lx %.200s %.4096s\n",
                           (unsigned long)address - module->l_addr, symbol, module_path);
    }

    /* The stack is written in one piece, since another thread may end the process at any moment. */
    int file = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    (void)!write(file, text, length);
    close(file);
}

/* The wrapper takes the pause off the rank's time, by which the first rank to fail is found. */
static void pause_for_watcher(const void *context) {
    static char line[32];
    alarm(TIMEOUT_S);
    int length = snprintf(line, sizeof line, "paused %d\n", watch_failure(context));
    const char *path = getenv("SKEP_PROBE");
    int file = path ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
    (void)!write(file, line, length);
    close(file);
}

static void die_of(int signal_number) {
    sigaction(signal_number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    raise(signal_number);
}

/* Ends the process as it was about to end. */
static void end_process(int ignored) {
    (void)ignored;
    if (last_signal) {
        die_of(last_signal);
    }
    _Exit(last_code);
}

/* Marks the calling thread's stack, and then dies of the signal `signal_number` unless that is 0.
 */
static void capture_stack(int signal_number, int code, const void *handler_returns_to,
                          const void *context) {
    while (atomic_exchange(&is_capturing, 1)) {
        usleep(1000);
    }
    last_signal = signal_number;
    last_code = code;
    trampoline = handler_returns_to;

    /* dladdr waits for the loader's lock, and whoever has that may be waiting for us. */
    static struct sigaction previous;
    static sigset_t alarms;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = end_process}, &previous);
    sigaddset(&alarms, SIGALRM);
    sigprocmask(SIG_UNBLOCK, &alarms, NULL);
    alarm(TIMEOUT_S);

    memset(frames, 0, sizeof frames);
    stage = WALKING;
    backtrace(frames, MAX_FRAMES);
    write_frames();
    pause_for_watcher(context);
    if (signal_number) {
        die_of(signal_number);
    }

    alarm(0);
    sigaction(SIGALRM, &previous, NULL);
    stage = IDLE;
    is_capturing = 0;
}

void mark_stack(int code) {
    if (is_the_rank() && stage == IDLE) {
        capture_stack(0, code, NULL, NULL);
    }
}

int catches_faults;

static void on_crash(int signal_number, siginfo_t *details, void *context) {
    (void)details;
    watch_on_fault();
    if (!is_the_rank()) {
        die_of(signal_number);
    } else if (stage == IDLE) {
        capture_stack(signal_number, 0, __builtin_return_address(0), context);
    } else if (stage == WALKING) {
        /* Walking a smashed stack has crashed in turn. The frames up to there are good. */
        write_frames();
    }
    end_process(0);
}

static int is_ours(sighandler_t handler) {
    return (void *)handler == (void *)on_crash || is_sampling_handler((const void *)handler);
}

/* A program may install its handler only over the default one, so ours passes for that. */
int sigaction(int signal_number, const struct sigaction *action, struct sigaction *previous) {
    static int (*real)(int, const struct sigaction *, struct sigaction *);
    if (!real) {
        real = dlsym(RTLD_NEXT, "sigaction");
    }
    if (action) {
        before_handler_change(signal_number);
    }
    if (signal_number == SIGSEGV && action) {
        catches_faults = action->sa_sigaction == on_crash;
    }
    int status = real(signal_number, action, previous);
    if (status == 0 && previous && is_ours(previous->sa_handler)) {
        *previous = (struct sigaction){.sa_handler = SIG_DFL};
    }
    return status;
}

#define SIGNAL(name)                                                 \
    static sighandler_t (*real_##name)(int, sighandler_t);           \
    sighandler_t name(int signal_number, sighandler_t handler) {     \
        if (!real_##name)                                            \
            real_##name = dlsym(RTLD_NEXT, #name);                   \
        before_handler_change(signal_number);                        \
        catches_faults &= signal_number != SIGSEGV;                  \
        sighandler_t previous = real_##name(signal_number, handler); \
        return is_ours(previous) ? SIG_DFL : previous;               \
    }
SIGNAL(signal)
SIGNAL(__sysv_signal)

/* Returns whether the present handler does no more than print, and so may be replaced. Any other
 * may be a sanitizer's, or that of a runtime which recovers from the signal. */
static int only_prints(const struct sigaction *action) {
    Dl_info info;
    if (action->sa_handler == SIG_DFL) {
        return 1;
    }
    const char *module = dladdr((void *)action->sa_handler, &info) ? info.dli_fname : "";
    return strstr(module, "/libgfortran.") || strstr(module, "/libucs.") ||
           strstr(module, "/libopen-pal.");
}

void catch_crashes(void) {
    static const int SIGNALS[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP};
    const struct sigaction ours = {.sa_sigaction = on_crash,
                                   .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER};
    for (size_t i = 0; is_the_rank() && i < sizeof SIGNALS / sizeof *SIGNALS; i++) {
        struct sigaction current;
        if (sigaction(SIGNALS[i], NULL, &current) == 0 && only_prints(&current)) {
            sigaction(SIGNALS[i], &ours, NULL);
        }
    }
}

/* A Fortran program calls this as it starts, and gets libgfortran's handlers. */
void _gfortran_set_options(int count, int options[]) {
    void (*real)(int, int[]) = find_real("_gfortran_set_options", __builtin_return_address(0));
    real(count, options);
    catch_crashes();
}

/* The real function would restore the default handler before it aborts. */
_Noreturn void _gfortran_abort(void) {
    abort();
}

/* A stack overflow can be reported only from another stack. Others' handlers may run on that too,
 * so it is as large as a usual one. */
static void add_signal_stack(void) {
    stack_t current;
    if (sigaltstack(NULL, &current) != 0 || !(current.ss_flags & SS_DISABLE)) {
        return;
    }
    char *memory = mmap(NULL, GUARD_BYTES + SIGNAL_STACK_BYTES, PROT_NONE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory != MAP_FAILED &&
        mprotect(memory + GUARD_BYTES, SIGNAL_STACK_BYTES, PROT_READ | PROT_WRITE) == 0) {
        sigaltstack(&(stack_t){.ss_sp = memory + GUARD_BYTES, .ss_size = SIGNAL_STACK_BYTES}, NULL);
    }
}

__attribute__((constructor)) static void on_load(void) {
    /* These are looked up now, since they may be called first from a signal handler. */
    real_signal = dlsym(RTLD_NEXT, "signal");
    real___sysv_signal = dlsym(RTLD_NEXT, "__sysv_signal");
    const char *parent = getenv("SKEP_WRAPPER");
    wrapper = parent ? atoi(parent) : -1;
    if (is_the_rank()) {
        add_signal_stack();
        backtrace(frames, 1); /* Its first call loads a library. */
        catch_crashes();
    }
}
