/* The probe is preloaded into every rank, to tell the rank's wrapper what an exit code cannot:
 * whether the rank began and ended MPI, and whether it aborted. It appends a line for each to the
 * file $SKEP_PROBE.
 *
 * It includes no mpi.h and only passes handles on, so one build serves every MPI. Each function is
 * here under its PMPI name too, since some Fortran bindings call only that. */
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE /* It would define read for itself. */
#include "probe.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

void mark(const char *what, int code) {
    const char *path = getenv("SKEP_PROBE");
    int file = path ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
    if (file >= 0) {
        dprintf(file, "%s %d\n", what, code);
        close(file);
    }
}

static int is_in_mpi;
static atomic_int open_sessions;
static int launcher_file = -1;
static ssize_t (*real_write)(int, const void *, size_t);
static void (*real_exit)(int);

/* An error code of MPICH has its class in the low bits, and further details above those. A small
 * code is a plain exit code. */
static void mark_mpich_error_class(int code) {
    if (code > 0xff) {
        mark("mpich_error_class", code & 0x7f);
    }
}

static void mark_stack_at_exit(int code, void *unused) {
    (void)unused;
    /* When there is only one rank, MPICH exits with its error code and does not tell the launcher.
     */
    if (is_in_mpi) {
        mark_mpich_error_class(code);
    }
    if (code || is_in_mpi) {
        mark_stack(code);
    }
}

__attribute__((constructor)) static void on_load(void) {
    /* Without this mark the program is static, and the absence of others means nothing. */
    mark("loaded", 0);
    const char *launcher = getenv("PMI_FD");
    launcher_file = launcher ? atoi(launcher) : -1;
    /* These are looked up now, since either may be called first from a signal handler. */
    real_write = dlsym(RTLD_NEXT, "write");
    real_exit = dlsym(RTLD_NEXT, "_exit");
    on_exit(mark_stack_at_exit, NULL);
    /* Where Yama is on, "gdb -p" in a terminal could not attach to a rank without this. Only the
       job's own processes can see the rank at all. */
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
}

/* Python loads MPI privately, where only the caller can see it. After a tail call, the caller seems
 * to be Python itself, so the library that has led to MPI before is asked too. */
void *find_real(const char *name, const void *caller) {
    static void *_Atomic sees_mpi;

    void *found = dlsym(RTLD_NEXT, name);
    Dl_info info;
    if (!found && dladdr(caller, &info)) {
        void *library = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
        found = library ? dlsym(library, name) : NULL;
        if (found && !sees_mpi && strstr(name, "MPI_")) {
            sees_mpi = library;
        }
    }
    return found || !sees_mpi ? found : dlsym(sees_mpi, name);
}

static _Noreturn void mark_and_exit(const char *what, int code);

/* Under another MPI's launcher each rank would take itself for the only one. */
static void check_launcher(const void *caller) {
    int is_open_mpi = find_real("ompi_mpi_comm_world", caller) != NULL;
    const char *own_size = getenv(is_open_mpi ? "OMPI_COMM_WORLD_SIZE" : "PMI_SIZE");
    const char *other_size = getenv(is_open_mpi ? "PMI_SIZE" : "OMPI_COMM_WORLD_SIZE");
    if (!own_size && other_size && atoi(other_size) > 1) {
        mark_and_exit("foreign", 1);
    }
}

/* An MPI whose library cannot talk to its launcher starts every rank as "0 of 1", and reports no
 * error. A program that a rank starts may be meant to run alone, so only the rank itself is
 * checked. */
static void check_world(const void *caller) {
    enum { MPICH_WORLD = 0x44000000 };

    const char *launched_size = getenv("SKEP_WORLD_SIZE");
    const char *wrapper = getenv("SKEP_WRAPPER");
    int (*comm_size)(uintptr_t, int *) = find_real("PMPI_Comm_size", caller);
    if (!launched_size || !wrapper || atoi(wrapper) != getppid() || !comm_size) {
        return;
    }

    const void *open_mpi_world = dlsym(RTLD_DEFAULT, "ompi_mpi_comm_world");
    if (!open_mpi_world) {
        open_mpi_world = find_real("ompi_mpi_comm_world", caller);
    }
    uintptr_t world = open_mpi_world ? (uintptr_t)open_mpi_world : MPICH_WORLD;

    int size = 0;
    if (comm_size(world, &size) == 0 && size != atoi(launched_size)) {
        mark_and_exit("world", size);
    }
}

/* A profiling library's MPI_Init calls PMPI_Init, which is not a second call of the program's. */
static __thread int init_depth, finalize_depth;

static void mark_init(void) {
    static atomic_int calls;
    if (init_depth++ == 0) {
        mark(calls++ ? "init_again" : "init", 0);
    }
}

static void mark_finalize(void) {
    static atomic_int calls;
    if (finalize_depth++ == 0) {
        mark(calls++ ? "finalize_again" : "finalize", 0);
    }
}

/* From MPI_Init on, Open MPI 4 sends its error messages through mpirun, which loses about half of
 * them. Its earlier printer writes to the rank's own stderr, so that one is put back. */
#define INIT(name, parameters, arguments, level)                                              \
    int name parameters {                                                                     \
        const void *caller = __builtin_return_address(0);                                     \
        void **printer =                                                                      \
            find_real("orte_show_help", caller) ? find_real("opal_show_help", caller) : NULL; \
        void *early_printer = printer ? *printer : NULL;                                      \
        int(*real) parameters = find_real(#name, caller);                                     \
        check_launcher(caller);                                                               \
        mark_init();                                                                          \
        watch_before_init();                                                                  \
        int status = real arguments;                                                          \
        if (status == 0)                                                                      \
            check_world(caller);                                                              \
        watch_after_init(caller, level, status);                                              \
        init_depth--;                                                                         \
        is_in_mpi = 1;                                                                        \
        catch_crashes();                                                                      \
        if (printer)                                                                          \
            *printer = early_printer;                                                         \
        return status;                                                                        \
    }
INIT(MPI_Init, (int *argc, char ***argv), (argc, argv), -1)
INIT(PMPI_Init, (int *argc, char ***argv), (argc, argv), -1)
INIT(MPI_Init_thread, (int *argc, char ***argv, int required, int *provided),
     (argc, argv, required, provided), required)
INIT(PMPI_Init_thread, (int *argc, char ***argv, int required, int *provided),
     (argc, argv, required, provided), required)

/* MPICH over UCX needs two fixes. It never yields, which cripples ranks that share a core. And
 * version 4.0 hangs in MPI_Finalize over TCP: one rank blocks reading from the launcher while
 * another waits for it to acknowledge a disconnect. So that read keeps UCX going while it waits. */
static void *ucx_worker;
static unsigned (*ucx_progress)(void *);
static int should_yield;
static __thread int is_finalizing;

unsigned ucp_worker_progress(void *worker) {
    if (!ucx_progress) {
        should_yield = getenv("SKEP_YIELD") != NULL;
        ucx_progress = find_real("ucp_worker_progress", __builtin_return_address(0));
    }
    ucx_worker = worker;
    unsigned events = ucx_progress(worker);
    if (!events && should_yield) {
        sched_yield();
    }
    return events;
}

void ucp_worker_destroy(void *worker) {
    void (*real)(void *) = find_real("ucp_worker_destroy", __builtin_return_address(0));
    ucx_worker = NULL;
    real(worker);
}

ssize_t read(int file, void *buffer, size_t size) {
    static ssize_t (*real)(int, void *, size_t);
    if (!real) {
        real = dlsym(RTLD_NEXT, "read");
    }

    if (is_finalizing && ucx_worker && file == launcher_file) {
        struct pollfd launcher = {.fd = file, .events = POLLIN};
        while (poll(&launcher, 1, 1) == 0) {
            ucx_progress(ucx_worker);
        }
    }
    int64_t began = begin_file_call();
    ssize_t result = real(file, buffer, size);
    end_file_call(began, file);
    return result;
}

#define FINALIZE(name)                                                     \
    int name(void) {                                                       \
        int (*real)(void) = find_real(#name, __builtin_return_address(0)); \
        is_in_mpi = 0;                                                     \
        is_finalizing = 1;                                                 \
        mark_finalize();                                                   \
        int status = watch_finalize(real, __builtin_return_address(0));    \
        finalize_depth--;                                                  \
        return status;                                                     \
    }
FINALIZE(MPI_Finalize)
FINALIZE(PMPI_Finalize)

/* A program may begin MPI with sessions instead of MPI_Init. Open MPI 4 has none, and a program may
 * look for these functions to learn that. */
#ifndef OPEN_MPI
#define SESSION_INIT(name)                                                      \
    int name(uintptr_t info, uintptr_t error_handler, void *session) {          \
        __typeof__(name) *real = find_real(#name, __builtin_return_address(0)); \
        int status = real ? real(info, error_handler, session) : 1;             \
        if (status == 0) {                                                      \
            mark("session", 0);                                                 \
            open_sessions++;                                                    \
        }                                                                       \
        catch_crashes();                                                        \
        return status;                                                          \
    }
SESSION_INIT(MPI_Session_init)
SESSION_INIT(PMPI_Session_init)

#define SESSION_FINALIZE(name)                                                  \
    int name(void *session) {                                                   \
        __typeof__(name) *real = find_real(#name, __builtin_return_address(0)); \
        int was_finalizing = is_finalizing;                                     \
        is_finalizing = 1;                                                      \
        mark("session_finalize", 0);                                            \
        open_sessions--;                                                        \
        int status = real(session);                                             \
        is_finalizing = was_finalizing;                                         \
        return status;                                                          \
    }
SESSION_FINALIZE(MPI_Session_finalize)
SESSION_FINALIZE(PMPI_Session_finalize)
#endif

/* A real abort has the launcher kill this rank's wrapper before it can report. A failing exit ends
 * the other ranks just the same, after the report. */
static _Noreturn void mark_and_exit(const char *what, int code) {
    mark(what, code);
    fflush(stdout);

    /* Only the low byte of an exit code survives, and it must not be zero. */
    if ((code & 0xff) == 0) {
        code = 1;
    }
    mark_stack(code);
    _Exit(code);
}

int MPI_Abort(const void *communicator, int code) {
    (void)communicator;
    /* After Python has shut down, this is mpi4py passing on an exception or sys.exit. */
    int (*python_is_running)(void) = dlsym(RTLD_DEFAULT, "Py_IsInitialized");
    mark_and_exit(python_is_running && !python_is_running() ? "exit" : "abort", code);
}

int PMPI_Abort(const void *communicator, int code) {
    return MPI_Abort(communicator, code);
}

/* Open MPI leaves in this way after a call outside MPI_Init and MPI_Finalize. */
void _exit(int code) {
    mark_stack_at_exit(code, NULL);
    if (real_exit) {
        real_exit(code);
    }
    _Exit(code);
}

/* After an error in a call, MPICH ends the job by writing an abort command to its launcher. */
ssize_t write(int file, const void *buffer, size_t size) {
    static const char ABORT[] = "cmd=abort exitcode=";
    if (!real_write) {
        real_write = dlsym(RTLD_NEXT, "write");
    }

    int is_to_launcher = (is_in_mpi || open_sessions > 0) && file == launcher_file;
    if (is_to_launcher && size >= sizeof ABORT && memcmp(buffer, ABORT, sizeof ABORT - 1) == 0) {
        const char *code = (const char *)buffer + sizeof ABORT - 1;
        mark_mpich_error_class(atoi(code));
        mark_and_exit("error", atoi(code) & 0xff);
    }
    int64_t began = begin_file_call();
    ssize_t result = real_write(file, buffer, size);
    end_file_call(began, file);
    return result;
}

/* After an error in a call, Open MPI ends the job by calling this. */
int PMIx_Abort(int code, const char *message, const void *ranks, size_t count) {
    (void)message;
    (void)ranks;
    (void)count;
    /* Open MPI also gives up with 1, which then is not the class MPI_ERR_BUFFER. */
    if (code != 1) {
        mark("open_mpi_error_class", code);
    }
    mark_and_exit("error", code);
}
