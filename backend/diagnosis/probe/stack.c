/* Marks where a rank was when it crashed or gave up: a line "stack SIGNAL", with 0 for none, and then a line
 * "frame ADDRESS SYMBOL MODULE" for each call, the innermost first. Addresses are the module's own.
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

enum { DEPTH = 64, PATIENCE_S = 2, SIGNAL_STACK = 8 << 20, GUARD = 1 << 16 };

static pid_t wrapper;
/* One thread at a time has these. */
static atomic_int is_taken;
static void *frames[DEPTH];
static int last_signal, last_code;
/* The frame after this one is the interrupted instruction itself, and not a return address. */
static const void *trampoline;
static __thread __attribute__((tls_model("initial-exec"))) volatile enum { IDLE, WALKING, WRITING } stage;

/* The end of a process that the rank has started is not the rank's. */
static int is_the_rank(void) { return getppid() == wrapper; }

static void write_frames(void) {
    static char program[PATH_MAX], text[1 << 16];
    stage = WRITING;
    const char *path = getenv("SKEP_PROBE");
    if (!path || readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        return;
    size_t length = snprintf(text, sizeof text, "stack %d\n", last_signal);
    for (int at = 0; at < DEPTH && frames[at] && length < sizeof text - 2 * PATH_MAX; at++) {
        const char *address = (const char *)frames[at] - !(at && frames[at - 1] == trampoline);
        Dl_info place;
        struct link_map *module;
        if (frames[at] != trampoline && dladdr1(address, &place, (void **)&module, RTLD_DL_LINKMAP))
            length += snprintf(text + length, sizeof text - length, "frame %lx %.200s %.4096s\n",
                               (unsigned long)address - module->l_addr, place.dli_sname ? place.dli_sname : "-",
                               *module->l_name ? module->l_name : program);
    }
    /* In one piece, since another thread may end the process at any moment. */
    int file = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    (void)!write(file, text, length);
    close(file);
}

static void die_of(int number) {
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    raise(number);
}

/* Ends the process as it was about to end. */
static void cut_short(int ignored) {
    (void)ignored;
    if (last_signal)
        die_of(last_signal);
    _Exit(last_code);
}

static void tell(int number, int code, const void *handler_returns_to) {
    while (atomic_exchange(&is_taken, 1))
        usleep(1000);
    last_signal = number, last_code = code, trampoline = handler_returns_to;
    /* dladdr waits for the loader's lock, and whoever has that may be waiting for us. */
    static struct sigaction before;
    static sigset_t alarms;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = cut_short}, &before);
    sigaddset(&alarms, SIGALRM);
    sigprocmask(SIG_UNBLOCK, &alarms, NULL);
    alarm(PATIENCE_S);
    memset(frames, 0, sizeof frames);
    stage = WALKING;
    backtrace(frames, DEPTH);
    write_frames();
    if (number)
        die_of(number);
    alarm(0);
    sigaction(SIGALRM, &before, NULL);
    stage = IDLE;
    is_taken = 0;
}

void mark_stack(int code) {
    if (is_the_rank() && stage == IDLE)
        tell(0, code, NULL);
}

/* A sanitizer aborts once it has printed its report. This marks what that was about. */
static void mark_check(const char *what) {
    static char line[100];
    snprintf(line, sizeof line, "check %.80s", what);
    mark(line, 0);
}

void __asan_on_error(void) {
    const char *(*describe)(void) = dlsym(RTLD_DEFAULT, "__asan_get_report_description");
    if (describe && is_the_rank())
        mark_check(describe());
}

void __ubsan_on_report(void) {
    void (*describe)(const char **, const char **, const char **, unsigned *, unsigned *, char **) =
        dlsym(RTLD_DEFAULT, "__ubsan_get_current_report_data");
    const char *kind, *message, *file;
    unsigned line, column;
    char *address;
    /* Outside strict mode the program goes on, and may fail for another reason. */
    if (describe && is_the_rank() && getenv("SKEP_STRICT")) {
        describe(&kind, &message, &file, &line, &column, &address);
        mark_check(kind);
    }
}

static void on_crash(int number) {
    if (!is_the_rank())
        die_of(number);
    else if (stage == IDLE)
        tell(number, 0, __builtin_return_address(0));
    /* Walking a smashed stack has crashed in turn. The frames up to there are good. */
    else if (stage == WALKING)
        write_frames();
    cut_short(0);
}

/* A program may install its handler only over the default one, so ours passes for that. */
int sigaction(int number, const struct sigaction *action, struct sigaction *before) {
    static int (*real)(int, const struct sigaction *, struct sigaction *);
    if (!real)
        real = dlsym(RTLD_NEXT, "sigaction");
    int status = real(number, action, before);
    if (status == 0 && before && before->sa_handler == on_crash)
        *before = (struct sigaction){.sa_handler = SIG_DFL};
    return status;
}

#define SIGNAL(name)                                                                                                   \
    static sighandler_t (*real_##name)(int, sighandler_t);                                                             \
    sighandler_t name(int number, sighandler_t handler) {                                                              \
        if (!real_##name)                                                                                              \
            real_##name = dlsym(RTLD_NEXT, #name);                                                                     \
        sighandler_t before = real_##name(number, handler);                                                            \
        return before == on_crash ? SIG_DFL : before;                                                                  \
    }
SIGNAL(signal)
SIGNAL(__sysv_signal)

/* Any other may be a sanitizer's, or a runtime's that recovers from the signal. */
static int only_prints(const struct sigaction *action) {
    Dl_info place;
    if (action->sa_handler == SIG_DFL)
        return 1;
    const char *module = dladdr((void *)action->sa_handler, &place) ? place.dli_fname : "";
    return strstr(module, "/libgfortran.") || strstr(module, "/libucs.") || strstr(module, "/libopen-pal.");
}

void catch_crashes(void) {
    static const int SIGNALS[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP};
    const struct sigaction ours = {.sa_handler = on_crash, .sa_flags = SA_ONSTACK | SA_NODEFER};
    for (size_t at = 0; is_the_rank() && at < sizeof SIGNALS / sizeof *SIGNALS; at++) {
        struct sigaction present;
        if (sigaction(SIGNALS[at], NULL, &present) == 0 && only_prints(&present))
            sigaction(SIGNALS[at], &ours, NULL);
    }
}

/* A Fortran program calls this as it starts, and gets libgfortran's handlers. */
void _gfortran_set_options(int count, int options[]) {
    void (*real)(int, int[]) = behind("_gfortran_set_options", __builtin_return_address(0));
    real(count, options);
    catch_crashes();
}

/* It would restore the default handler before it aborts. */
_Noreturn void _gfortran_abort(void) { abort(); }

/* So that a full stack can be told of too. Others' handlers may run on it, so it is as large as a usual one. */
static void add_signal_stack(void) {
    stack_t present;
    if (sigaltstack(NULL, &present) != 0 || !(present.ss_flags & SS_DISABLE))
        return;
    char *room = mmap(NULL, GUARD + SIGNAL_STACK, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (room != MAP_FAILED && mprotect(room + GUARD, SIGNAL_STACK, PROT_READ | PROT_WRITE) == 0)
        sigaltstack(&(stack_t){.ss_sp = room + GUARD, .ss_size = SIGNAL_STACK}, NULL);
}

__attribute__((constructor)) static void prepare(void) {
    /* Now, since they may be called first from a signal handler. */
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
