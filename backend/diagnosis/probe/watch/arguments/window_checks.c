/* Checks the modes with which windows are synchronised, and files are opened. */
#include "inspection.h"
#include "own_checks.h"

static void check_assertion(Inspection *inspection, int assertion, int allowed, const char *words) {
    enum { ALL_MODES = MODE_NOCHECK | MODE_NOSTORE | MODE_NOPUT | MODE_NOPRECEDE | MODE_NOSUCCEED };

    if (assertion & ~allowed) {
        flag_argument(inspection, assertion & ~ALL_MODES ? INVALID : DOUBTFUL, NULL,
                      "assert = %d, but it must be 0 or %s.", assertion, words);
    }
}

void check_fence(Inspection *inspection) {
    check_assertion(inspection, inspection->args[0],
                    MODE_NOSTORE | MODE_NOPUT | MODE_NOPRECEDE | MODE_NOSUCCEED,
                    "a combination of MPI_MODE_NOSTORE, MPI_MODE_NOPUT, MPI_MODE_NOPRECEDE and "
                    "MPI_MODE_NOSUCCEED");
}

void check_post(Inspection *inspection) {
    check_assertion(inspection, inspection->args[1], MODE_NOCHECK | MODE_NOSTORE | MODE_NOPUT,
                    "a combination of MPI_MODE_NOCHECK, MPI_MODE_NOSTORE and MPI_MODE_NOPUT");
}

void check_start(Inspection *inspection) {
    check_assertion(inspection, inspection->args[1], MODE_NOCHECK, "MPI_MODE_NOCHECK");
}

void check_lock_all(Inspection *inspection) {
    check_assertion(inspection, inspection->args[0], MODE_NOCHECK, "MPI_MODE_NOCHECK");
}

void check_lock(Inspection *inspection) {
    enum { TYPE, RANK, ASSERTION };

    int type = inspection->args[TYPE];
    if (type != LOCK_EXCLUSIVE && type != LOCK_SHARED) {
        flag_argument(inspection, INVALID, NULL,
                      "lock_type = %d, but it must be MPI_LOCK_EXCLUSIVE or MPI_LOCK_SHARED.",
                      type);
    }
    check_assertion(inspection, inspection->args[ASSERTION], MODE_NOCHECK, "MPI_MODE_NOCHECK");
}

void check_open(Inspection *inspection) {
    /* Both MPIs have these values. */
    enum { CREATE = 1, READ_ONLY = 2, WRITE_ONLY = 4, READ_WRITE = 8, EXCLUSIVE = 64 };

    int mode = inspection->args[2];
    check_intra(inspection);
    if (__builtin_popcount(mode & (READ_ONLY | WRITE_ONLY | READ_WRITE)) != 1) {
        flag_argument(inspection, INVALID, NULL,
                      "amode = %d, but it must have exactly one of MPI_MODE_RDONLY, "
                      "MPI_MODE_WRONLY and MPI_MODE_RDWR.",
                      mode);
    } else if (mode & READ_ONLY && mode & (CREATE | EXCLUSIVE)) {
        flag_argument(inspection, INVALID, NULL,
                      "MPI_MODE_RDONLY, but that does not go with MPI_MODE_CREATE or "
                      "MPI_MODE_EXCL.");
    }
}
