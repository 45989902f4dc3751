/* Begins the watch at MPI_Init and ends it at MPI_Finalize. */
#include "watch.h"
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

static const void *first_caller;
static Place *finalizer;

/* A program has its own copy of each variable that it names, and that copy is the one in use. */
void *variable(const char *name) {
    void *found = dlsym(RTLD_DEFAULT, name);
    return found ? found : behind(name, first_caller);
}

COLD void lose_track(const Call *call) {
    if (!record->header.lost_at)
        record->header.lost_at = text(call->symbol->function->name);
}

static bool find_mpi(void) {
#define FIND(name) (mpi.name = behind("PMPI_" #name, first_caller))
    if (!variable(LIBRARY_MARK))
        return false;
    mpi.world = PREDEFINED("mpi_comm_world", 0x44000000);
    mpi.self = PREDEFINED("mpi_comm_self", 0x44000001);
    mpi.no_communicator = PREDEFINED("mpi_comm_null", 0x04000000);
    mpi.no_request = PREDEFINED("request_null", 0x2c000000);
    mpi.no_type = PREDEFINED("mpi_datatype_null", 0x0c000000);
    FIND(Type_get_envelope_c);
    return FIND(Barrier) && FIND(Issend) && FIND(Recv) && FIND(Wait) &&
           FIND(Comm_create_keyval) && FIND(Comm_set_attr) && FIND(Comm_get_parent) &&
           FIND(Comm_group) && FIND(Comm_rank) && FIND(Comm_remote_group) && FIND(Comm_size) && FIND(Comm_test_inter) &&
           FIND(Group_free) && FIND(Group_size) && FIND(Group_translate_ranks) && FIND(Query_thread) &&
           FIND(Type_free) && FIND(Type_get_contents) && FIND(Type_get_envelope) && FIND(Type_get_name) &&
           FIND(Type_size_x);
}

static Record *map_record(void) {
    const char *path = getenv("SKEP_RECORD");
    int file = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (file < 0)
        return NULL;
    struct stat facts;
    bool fits = fstat(file, &facts) == 0 && facts.st_size == sizeof(Record);
    Record *mapped = fits ? mmap(NULL, sizeof(Record), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) : MAP_FAILED;
    close(file);
    return mapped == MAP_FAILED || mapped->header.size ? NULL : mapped;
}

/* MPI_Finalize first deletes the attributes of MPI_COMM_SELF, the newest first, and their callbacks may still
 * communicate. Ours is the oldest, so only now is the rank done. */
static int on_last_attribute(Handle communicator, int key, void *value, void *extra) {
    (void)communicator, (void)key, (void)value, (void)extra;
    if (finalizer) {
        lock();
        record->header.site = finalizer->index;
        record->header.finalized_at = now();
        record->header.stage = FINALIZING;
        record->header.progress++;
        unlock();
        depth++;
    }
    return 0;
}

static int copy_no_attribute(Handle communicator, int key, void *extra, void *value, void *copy, int *is_copied) {
    (void)communicator, (void)key, (void)extra, (void)value, (void)copy;
    return *is_copied = 0;
}

void watch_before_init(void) {
    if (!depth++)
        start_clock();
}

void watch_after_init(const void *caller, int status) {
    if (--depth || status || record)
        return;
    first_caller = caller;
    if (!find_mpi()) {
        mark("unknown", 0);
        return;
    }
    Handle parent;
    int threads, key;
    mpi.Comm_get_parent(&parent);
    mpi.Comm_size(mpi.world, &world_size);
    mpi.Query_thread(&threads);
    /* Spawned ranks have the numbers of others. */
    if (parent != mpi.no_communicator || world_size > MAX_RANKS || !(record = map_record()))
        return;
    is_strict = getenv("SKEP_STRICT") != NULL;
    if (is_strict && !variable("__asan_init") && !variable("Py_IsInitialized"))
        mark("unchecked", 0);
    has_threads |= threads == THREAD_MULTIPLE;
    lock();
    record->header.pid = getpid();
    record->header.ranks = world_size;
    record->header.may_use_threads = threads == THREAD_MULTIPLE;
    record->header.stage = RUNNING;
    publish_helpers();
    name_operations();
    add_predefined_contexts();
    mpi.Comm_create_keyval(copy_no_attribute, on_last_attribute, &key, NULL);
    mpi.Comm_set_attr(mpi.self, key, NULL);
    set_clock();
    record->header.size = sizeof(Record);
    unlock();
}

int watch_finalize(int (*real)(void), const void *caller) {
    static const Function FINALIZE = {.name = "MPI_Finalize"};
    if (!record || depth || finalizer)
        return real();
    finalizer = place_of(&FINALIZE, fortran_caller ? fortran_caller : caller);
    fortran_caller = NULL;
    int status = real();
    lock();
    record->header.stage = FINALIZED;
    unlock();
    return status;
}
