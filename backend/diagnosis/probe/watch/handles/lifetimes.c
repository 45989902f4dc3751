/* Tells the registry of the handles that calls make, commit and free. */
#include "../arguments/usage.h"
#include "../checks/check_call.h"
#include "../checks/datatypes.h"
#include "handles.h"

const HandleWords HANDLE_WORDS[HANDLE_KINDS] = {
    [COMMUNICATOR_HANDLE] = {"communicator", "a communicator", "communicators", "MPI_Comm_free"},
    [DATATYPE_HANDLE] = {"datatype", "a datatype", "datatypes", "MPI_Type_free"},
    [GROUP_HANDLE] = {"group", "a group", "groups", "MPI_Group_free"},
    [OPERATION_HANDLE] = {"operation", "an operation", "operations", "MPI_Op_free"},
    [WINDOW_HANDLE] = {"window", "a window", "windows", "MPI_Win_free"},
    [FILE_HANDLE] = {"file handle", "a file handle", "file handles", "MPI_File_close"},
    [INFO_HANDLE] = {"info object", "an info object", "info objects", "MPI_Info_free"},
    [REQUEST_HANDLE] = {"persistent request", "a request", "persistent requests",
                        "MPI_Request_free"},
};

THREAD_LOCAL int frees_under_way;

const CallSite *site_at(Place place) {
    const CallSite *site = place.function ? site_of(place.function, place.caller) : NULL;
    return site && !site->line && !site->is_in_mpi4py ? site : NULL;
}

static void note_results(const Call *call) {
    const Signature *signature = call->symbol->signature;
    Place place = {call->symbol->function, call->caller};
    for (int i = 0; i < signature->count; i++) {
        enum HandleKind kind = signature->parameters[i].kind;
        Word address = call->args[i];
        if (!may_be_address(address)) {
            continue;
        }
        switch (signature->parameters[i].role) {
        case ROLE_NEW_HANDLE:
            add_handle(handle_at(kind, address), kind, place, address);
            /* The next use of the handle that this one replaces must not go unseen. */
            forget_checked_calls();
            break;
        case ROLE_COPIED_TYPE:
            add_handle(handle_at(kind, address), kind, place, address);
            HandleFacts original = use_handle(handle_in(kind, call->args[0]));
            if (original.is_committed || original.state != LIVE_HANDLE) {
                commit_handle(handle_at(kind, address));
            }
            forget_checked_calls();
            break;
        case ROLE_COMMITTED_HANDLE:
            commit_handle(handle_at(kind, address));
            break;
        case ROLE_BORROWED_HANDLE:
            add_borrowed(handle_at(kind, address), kind);
            break;
        case ROLE_BORROWED_PARTS:
            for (Number part = part_count_of(call->args[0]) - 1; part >= 0; part--) {
                add_borrowed(((const Handle *)address)[part], kind);
            }
            break;
        default:
            break;
        }
    }
}

/* Every function that frees a handle has its address as the only argument. */
static int follow_free(Call *call, Handler *handler) {
    enum HandleKind kind = call->symbol->signature->parameters[0].kind;
    Word variable = call->args[0];
    Word handle = may_be_address(variable) ? handle_at(kind, variable) : 0;

    frees_under_way++;
    int error = handler(call);
    frees_under_way--;
    if (!error) {
        release_handle(handle, kind, (Place){call->symbol->function, call->caller}, variable);
    }
    if (kind != REQUEST_HANDLE) {
        forget_checked_calls();
    }
    return error;
}

int follow_handles(Call *call, Handler *handler) {
    if (call->symbol->signature->parameters[0].role == ROLE_FREED_HANDLE) {
        return follow_free(call, handler);
    }
    int error = handler(call);
    if (!error) {
        note_results(call);
    }
    return error;
}
