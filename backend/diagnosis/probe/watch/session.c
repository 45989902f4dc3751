/* Begins the watch at MPI_Init and ends it at MPI_Finalize. */
#include "profile/starvation.h"
#include "threads/threads.h"
#include "sampling/sampling.h"
#include "checks/receive_guards.h"
#include "checks/request_states.h"
#include "windows/windows.h"
#include "variables/registers.h"
#include "handles/handles.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

Record *record;
struct Mpi mpi;
int world_size;
bool is_strict;

static const void *init_caller;
static CallSite *finalize_site;

/* A program has its own copy of each variable that it names, and that copy is the one in use. */
void *find_variable(const char *name) {
    void *found = dlsym(RTLD_DEFAULT, name);
    return found ? found : find_real(name, init_caller);
}

COLD void lose_track(const Call *call) {
    if (!record->header.lost_at) {
        record->header.lost_at = intern_text(call->symbol->function->name);
    }
}

static bool find_mpi(void) {
    if (!find_variable(LIBRARY_SYMBOL)) {
        return false;
    }

    mpi.world = PREDEFINED("mpi_comm_world", 0x44000000);
    mpi.self = PREDEFINED("mpi_comm_self", 0x44000001);
    mpi.no_communicator = PREDEFINED("mpi_comm_null", 0x04000000);
    mpi.no_request = PREDEFINED("request_null", 0x2c000000);
    mpi.no_type = PREDEFINED("mpi_datatype_null", 0x0c000000);
    mpi.byte = PREDEFINED("mpi_byte", 0x4c00010d);
    mpi.no_op = PREDEFINED("mpi_op_no_op", 0x5800000e);
    mpi.message_from_nobody = PREDEFINED("message_no_proc", 0x6c000000);

#define FIND(name) (mpi.name = find_real("PMPI_" #name, init_caller))
    /* An MPI that is older than version 4 of the standard lacks this one. */
    FIND(Type_get_envelope_c);
    return FIND(Barrier) && FIND(Issend) && FIND(Recv) && FIND(Wait) && FIND(Comm_create_keyval) &&
           FIND(Comm_set_attr) && FIND(Comm_get_parent) && FIND(Comm_group) && FIND(Comm_rank) &&
           FIND(Comm_remote_group) && FIND(Comm_size) && FIND(Comm_test_inter) &&
           FIND(Group_free) && FIND(Group_size) && FIND(Group_translate_ranks) &&
           FIND(Query_thread) && FIND(Type_free) && FIND(Type_get_contents) &&
           FIND(Type_get_envelope) && FIND(Type_get_name) && FIND(Type_size_x) &&
           FIND(Type_get_extent_x) && FIND(Type_get_true_extent_x) && FIND(Topo_test) &&
           FIND(Cartdim_get) && FIND(Cart_shift) && FIND(Cart_get) && FIND(Graph_neighbors_count) &&
           FIND(Dist_graph_neighbors_count) && FIND(Comm_get_attr);
}

static Record *map_record(void) {
    const char *path = getenv("SKEP_RECORD");
    int file = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (file < 0) {
        return NULL;
    }

    struct stat info;
    Record *mapped = MAP_FAILED;
    if (fstat(file, &info) == 0 && info.st_size == sizeof(Record)) {
        mapped = mmap(NULL, sizeof(Record), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    }
    close(file);

    /* A record that has a size is already in use by another process. */
    if (mapped == MAP_FAILED || mapped->header.size) {
        return NULL;
    }
    return mapped;
}

/* MPI_Finalize first deletes the attributes of MPI_COMM_SELF, the newest first, and their callbacks
 * may still communicate. Ours is the oldest, so only now is the rank done. */
static int on_last_attribute(Handle communicator, int key, void *value, void *extra) {
    (void)communicator;
    (void)key;
    (void)value;
    (void)extra;
    if (finalize_site) {
        lock();
        check_idle_waits();
        check_matched_messages();
        record->header.site = finalize_site->index;
        check_windows_at_finalize(finalize_site);
        record->header.finalized_at = now();
        measure_starvation(record->header.finalized_at);
        record->header.stage = FINALIZING;
        record->header.progress++;
        begin_finalizing(finalize_site);
        bool pauses = has_started_threads && takes_pause(finalize_site);
        unlock();
        end_sampling();
        if (pauses) {
            let_others_run();
        }
        depth++;
    }
    return 0;
}

static int copy_no_attribute(Handle communicator, int key, void *extra, void *value, void *copy,
                             int *is_copied) {
    (void)communicator;
    (void)key;
    (void)extra;
    (void)value;
    (void)copy;
    *is_copied = 0;
    return 0;
}

void watch_before_init(void) {
    if (depth == 0) {
        note_init_call();
        start_clock();
    }
    depth++;
}

static void begin_record(bool allows_threads) {
    lock();
    record->header.pid = getpid();
    record->header.ranks = world_size;
    record->header.may_use_threads = allows_threads;
    record->header.stage = RUNNING;
    publish_helpers();
    name_reductions();
    add_predefined_handles();
    add_predefined_contexts();

    int key;
    mpi.Comm_create_keyval(copy_no_attribute, on_last_attribute, &key, NULL);
    mpi.Comm_set_attr(mpi.self, key, NULL);

    set_clock();
    record->header.size = sizeof(Record);
    unlock();
    begin_sampling();
}

void watch_after_init(const void *caller, int asked_level, int status) {
    depth--;
    if (depth || status || record) {
        return;
    }
    init_caller = caller;
    if (!find_mpi()) {
        mark("unknown", 0);
        return;
    }

    Handle parent;
    int granted_level;
    mpi.Comm_get_parent(&parent);
    mpi.Comm_size(mpi.world, &world_size);
    mpi.Query_thread(&granted_level);
    /* Spawned ranks are not watched, since they have the same numbers as others. */
    if (parent != mpi.no_communicator || world_size > MAX_RANKS) {
        return;
    }
    record = map_record();
    if (!record) {
        return;
    }

    is_strict = getenv("SKEP_STRICT") != NULL;
    has_guards = is_strict;
    if (is_strict && !find_variable("__asan_init") && !find_variable("Py_IsInitialized")) {
        mark("unchecked", 0);
    }
    set_thread_level(asked_level, granted_level);
    follow_openmp();
    has_threads |= thread_level == THREAD_MULTIPLE;
    begin_record(thread_level == THREAD_MULTIPLE);
}

int watch_finalize(int (*real)(void), const void *caller) {
    static const Function FINALIZE = {.name = "MPI_Finalize"};
    if (!record || depth) {
        return real();
    }
    CallSite *site = site_of(&FINALIZE, fortran_caller ? fortran_caller : caller);
    lock();
    check_finalizing_thread(site);
    bool is_first = !finalize_site;
    if (is_first) {
        finalize_site = site;
    }
    unlock();
    if (!is_first) {
        return real();
    }

    fortran_caller = NULL;
    /* The guards stay down from here on. */
    lower_guards();
    save_registers(&record->call_registers);
    int status = real();
    report_leaks();
    lock();
    record->header.stage = FINALIZED;
    unlock();
    return status;
}
