/* Checks that a handle is of the right kind, and neither null nor freed. */
#include "../checks/datatypes.h"
#include "inspection.h"
#include "own_checks.h"
#include <stdio.h>

static const char *const NULL_ADVICE[HANDLE_KINDS] = {
    [COMMUNICATOR_HANDLE] = "A communicator is null once it is freed, and on a rank that was left "
                            "out when it was made.",
    [DATATYPE_HANDLE] = "A datatype is null once it is freed.",
    [GROUP_HANDLE] = "A group is null once it is freed.",
    [OPERATION_HANDLE] = "An operation is null once it is freed.",
    [WINDOW_HANDLE] = "A window is null once it is freed.",
    [FILE_HANDLE] = "A file handle is null once it is closed, or if MPI_File_open has failed. That "
                    "does not stop the program, so check what it returns.",
};

static bool has_file_error_handler;

void note_file_error_handler(Inspection *inspection) {
    (void)inspection;
    has_file_error_handler = true;
}

static Word handle_of(const Inspection *inspection, int position, int index) {
    const Parameter *parameter = parameter_at(inspection, position);
    Word argument = inspection->args[position];
    if (index != ABSENT) {
        return ((const Handle *)argument)[index];
    }
    bool is_address =
        parameter->role == ROLE_FREED_HANDLE || parameter->role == ROLE_COMMITTED_HANDLE;
    return is_address ? handle_at(parameter->kind, argument) : handle_in(parameter->kind, argument);
}

static Words name_of(const Inspection *inspection, int position, int index) {
    Words name;
    snprintf(name.text, sizeof name.text, index == ABSENT ? "%s" : "%s[%d]",
             name_at(inspection, position), index);
    return name;
}

static COLD void flag_handle(Inspection *inspection, int position, int index, enum Verdict worst) {
    enum HandleKind kind = parameter_at(inspection, position)->kind;
    const char *noun = HANDLE_WORDS[kind].noun;
    const char *needed = HANDLE_WORDS[kind].with_article;
    Word handle = handle_of(inspection, position, index);
    HandleFacts facts = use_handle(handle);
    Words name = name_of(inspection, position, index);

    if (handle == 0 && kind != FILE_HANDLE) {
        flag_argument(inspection, DOUBTFUL, "Its variable may never have been set.",
                      "%s = 0, but it must be a valid %s.", name.text, noun);
    } else if (facts.predefined) {
        flag_argument(inspection, worst, facts.kind == kind ? NULL_ADVICE[kind] : NULL,
                      "%s = %s, but it must be a valid %s.", name.text, facts.predefined->name,
                      noun);
    } else if (facts.state == LIVE_HANDLE) {
        flag_argument(inspection, worst, NULL, "%s as %s, but it must be %s.",
                      HANDLE_WORDS[facts.kind].with_article, name.text, needed);
    } else if (facts.state == FREED_HANDLE && facts.kind == kind) {
        /* MPI may put off an object's end, and only then hand it to its attributes' callbacks. */
        if (flag_argument(inspection, frees_under_way ? DOUBTFUL : worst,
                          "Freeing a handle makes all of its copies invalid.",
                          "%s that it had already freed{there}, as the argument %s.", needed,
                          name.text)) {
            inspection->other_place = facts.place;
        }
    } else if (kind != DATATYPE_HANDLE || !is_usable_type(handle)) {
        /* It may come from a function that the watch does not follow. */
        flag_argument(inspection, DOUBTFUL, "Its variable may never have been set.",
                      "%s = %#lx, but that is not %s.", name.text, (unsigned long)handle, needed);
    }
}

HandleFacts check_handle(Inspection *inspection, int position, int index, enum Verdict worst) {
    enum HandleKind kind = parameter_at(inspection, position)->kind;
    HandleFacts facts = use_handle(handle_of(inspection, position, index));
    bool is_null = facts.predefined && facts.predefined->is_null;
    bool exists = facts.state == LIVE_HANDLE || facts.state == BORROWED_HANDLE;
    /* MPI_INFO_NULL stands for no hints. */
    if (exists && facts.kind == kind && (!is_null || kind == INFO_HANDLE)) {
        return facts;
    }

    flag_handle(inspection, position, index, worst);
    /* A program that goes on to use a file has not looked at the error of MPI_File_open. */
    if (is_null && kind == FILE_HANDLE && !has_file_error_handler &&
        inspection->call->symbol->signature->has_buffers) {
        inspection->is_ignored_error = true;
    }
    return (HandleFacts){0};
}

void check_committed(Inspection *inspection, int position, int index, enum Verdict worst) {
    HandleFacts facts = check_handle(inspection, position, index, worst);
    if (facts.state == LIVE_HANDLE && !facts.is_committed &&
        flag_argument(inspection, worst, "Call MPI_Type_commit before you use a datatype.",
                      "an uncommitted %s, which it had made with %s{there}.",
                      name_of(inspection, position, index).text, facts.place.function->name)) {
        inspection->other_place = facts.place;
    }
}

void check_freed_handle(Inspection *inspection, int position) {
    const Parameter *parameter = parameter_at(inspection, position);
    /* The registry knows only the persistent ones among requests. */
    if (!check_pointer(inspection, position) || parameter->kind == REQUEST_HANDLE) {
        return;
    }
    HandleFacts facts = check_handle(inspection, position, ABSENT, INVALID);
    /* MPI_GROUP_EMPTY may be freed, since it is what a constructor returns for no members. */
    if (parameter->role == ROLE_FREED_HANDLE && facts.predefined && facts.kind != GROUP_HANDLE) {
        flag_argument(inspection, INVALID, NULL,
                      "%s = %s, but a program may free only the %s that it has made.",
                      parameter->name, facts.predefined->name, HANDLE_WORDS[facts.kind].plural);
    }
}

/* MPICH has room for about 2,000 communicators, and each window or file takes one of those. */
void check_supply(Inspection *inspection, int position) {
    enum { SUSPICIOUS_COUNT = 500 };

    enum HandleKind kind = parameter_at(inspection, position)->kind;
    if (kind != COMMUNICATOR_HANDLE && kind != WINDOW_HANDLE && kind != FILE_HANDLE) {
        return;
    }
    const Call *call = inspection->call;
    Number unfreed = references_from((Place){call->symbol->function, call->caller});
    if (unfreed >= SUSPICIOUS_COUNT) {
        flag_call(inspection, DOUBTFUL,
                  "MPI has room for only so many. Free each once you no longer need it.",
                  "failed in %s{here}, where it had made %ld %s and not freed them.",
                  call->symbol->function->name, unfreed, HANDLE_WORDS[kind].plural);
    }
}
