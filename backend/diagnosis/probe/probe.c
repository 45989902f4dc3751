/* Preloaded into every rank, to tell the rank's wrapper what an exit code cannot: whether the rank
 * began and ended MPI, and whether it aborted. It appends a line for each to the file $SKEP_PROBE.
 *
 * It includes no mpi.h and only passes handles on, so one build serves every MPI. Each function is
 * here under its PMPI name too, since some Fortran bindings call only that. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void mark(const char *what, int code) {
    const char *path = getenv("SKEP_PROBE");
    int file = path ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
    if (file >= 0) {
        dprintf(file, "%s %d\n", what, code);
        close(file);
    }
}

/* Without this mark the program is static, and the absence of others means nothing. */
__attribute__((constructor)) static void loaded(void) { mark("loaded", 0); }

/* What `name` would be without us. Python loads MPI privately, where only the caller can see it. */
static void *behind(const char *name, const void *caller) {
    void *found = dlsym(RTLD_NEXT, name);
    Dl_info place;
    if (!found && dladdr(caller, &place)) {
        void *library = dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
        found = library ? dlsym(library, name) : NULL;
    }
    return found;
}

/* From MPI_Init on, Open MPI 4 sends its error messages through mpirun, which loses about half of
 * them. Its earlier printer writes to the rank's own stderr, so that one is put back. */
#define INIT(name, parameters, arguments)                                                                              \
    int name parameters {                                                                                              \
        const void *caller = __builtin_return_address(0);                                                              \
        void **printer = behind("orte_show_help", caller) ? behind("opal_show_help", caller) : NULL;                   \
        void *direct = printer ? *printer : NULL;                                                                      \
        int(*real) parameters = behind(#name, caller);                                                                 \
        mark("init", 0);                                                                                               \
        int status = real arguments;                                                                                   \
        if (printer)                                                                                                   \
            *printer = direct;                                                                                         \
        return status;                                                                                                 \
    }
INIT(MPI_Init, (int *argc, char ***argv), (argc, argv))
INIT(PMPI_Init, (int *argc, char ***argv), (argc, argv))
INIT(MPI_Init_thread, (int *argc, char ***argv, int wanted, int *given), (argc, argv, wanted, given))
INIT(PMPI_Init_thread, (int *argc, char ***argv, int wanted, int *given), (argc, argv, wanted, given))

#define FINALIZE(name)                                                                                                 \
    int name(void) {                                                                                                   \
        int (*real)(void) = behind(#name, __builtin_return_address(0));                                                \
        mark("finalize", 0);                                                                                           \
        return real();                                                                                                 \
    }
FINALIZE(MPI_Finalize)
FINALIZE(PMPI_Finalize)

/* A real abort has the launcher kill this rank's wrapper before it can report. A failing exit ends
 * the other ranks just the same, after the report. */
static _Noreturn void give_up(const char *what, int code) {
    mark(what, code);
    fflush(stdout);
    _exit(code & 0xff ? code : 1);
}

int MPI_Abort(const void *communicator, int code) {
    (void)communicator;
    give_up("abort", code);
}
int PMPI_Abort(const void *communicator, int code) { return MPI_Abort(communicator, code); }

/* How Open MPI ends a job after an error in a call. */
int PMIx_Abort(int code, const char *message, const void *ranks, size_t count) {
    (void)message, (void)ranks, (void)count;
    give_up("error", code);
}
