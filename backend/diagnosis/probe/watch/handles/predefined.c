/* This is the table of the handles that MPI defines. */
#include "registry.h"

enum {
    ORDERED = INTEGERS | FLOATING_POINT,
    NUMBERS = ORDERED | COMPLEX_NUMBERS,
    TRUTH_VALUES = C_INTEGERS | LOGICALS,
    BITS = INTEGERS | RAW_BYTES,
};

// clang-format off
#define ROW(kind, name, symbol, ...) {kind##_HANDLE, "MPI_" name, "ompi_mpi_" symbol, __VA_ARGS__}
#define NONE(kind, name, symbol, number) ROW(kind, name, symbol, number, .is_null = true)
#define TYPE(name, symbol, number, group) ROW(DATATYPE, name, symbol, number, group)
#define OPERATION(name, symbol, number, groups) ROW(OPERATION, name, "op_" symbol, number, groups)

static const Predefined PREDEFINED_HANDLES[] = {
    NONE(COMMUNICATOR, "COMM_NULL", "comm_null", 0x04000000),
    NONE(DATATYPE, "DATATYPE_NULL", "datatype_null", 0x0c000000),
    NONE(GROUP, "GROUP_NULL", "group_null", 0x08000000),
    NONE(OPERATION, "OP_NULL", "op_null", 0x18000000),
    NONE(WINDOW, "WIN_NULL", "win_null", 0x20000000),
    NONE(FILE, "FILE_NULL", "file_null", 0),
    NONE(INFO, "INFO_NULL", "info_null", 0x1c000000),

    ROW(COMMUNICATOR, "COMM_WORLD", "comm_world", 0x44000000),
    ROW(COMMUNICATOR, "COMM_SELF", "comm_self", 0x44000001),
    ROW(GROUP, "GROUP_EMPTY", "group_empty", 0x48000000),
    ROW(INFO, "INFO_ENV", "info_env", 0x5c000001),

    OPERATION("MAX", "max", 0x58000001, ORDERED),
    OPERATION("MIN", "min", 0x58000002, ORDERED),
    OPERATION("SUM", "sum", 0x58000003, NUMBERS),
    OPERATION("PROD", "prod", 0x58000004, NUMBERS),
    OPERATION("LAND", "land", 0x58000005, TRUTH_VALUES),
    OPERATION("BAND", "band", 0x58000006, BITS),
    OPERATION("LOR", "lor", 0x58000007, TRUTH_VALUES),
    OPERATION("BOR", "bor", 0x58000008, BITS),
    OPERATION("LXOR", "lxor", 0x58000009, TRUTH_VALUES),
    OPERATION("BXOR", "bxor", 0x5800000a, BITS),
    OPERATION("MINLOC", "minloc", 0x5800000b, VALUE_INDEX_PAIRS),
    OPERATION("MAXLOC", "maxloc", 0x5800000c, VALUE_INDEX_PAIRS),
    OPERATION("REPLACE", "replace", 0x5800000d, 0),
    OPERATION("NO_OP", "no_op", 0x5800000e, 0),

    TYPE("CHAR", "char", 0x4c000101, CHARACTERS),
    TYPE("WCHAR", "wchar", 0x4c00040e, CHARACTERS),
    TYPE("CHARACTER", "character", 0x4c00011a, CHARACTERS),
    TYPE("SIGNED_CHAR", "signed_char", 0x4c000118, C_INTEGERS),
    TYPE("UNSIGNED_CHAR", "unsigned_char", 0x4c000102, C_INTEGERS),
    TYPE("SHORT", "short", 0x4c000203, C_INTEGERS),
    TYPE("UNSIGNED_SHORT", "unsigned_short", 0x4c000204, C_INTEGERS),
    TYPE("INT", "int", 0x4c000405, C_INTEGERS),
    TYPE("UNSIGNED", "unsigned", 0x4c000406, C_INTEGERS),
    TYPE("LONG", "long", 0x4c000807, C_INTEGERS),
    TYPE("UNSIGNED_LONG", "unsigned_long", 0x4c000808, C_INTEGERS),
    TYPE("LONG_LONG", "long_long_int", 0x4c000809, C_INTEGERS),
    TYPE("UNSIGNED_LONG_LONG", "unsigned_long_long", 0x4c000819, C_INTEGERS),
    TYPE("INT8_T", "int8_t", 0x4c000137, C_INTEGERS),
    TYPE("INT16_T", "int16_t", 0x4c000238, C_INTEGERS),
    TYPE("INT32_T", "int32_t", 0x4c000439, C_INTEGERS),
    TYPE("INT64_T", "int64_t", 0x4c00083a, C_INTEGERS),
    TYPE("UINT8_T", "uint8_t", 0x4c00013b, C_INTEGERS),
    TYPE("UINT16_T", "uint16_t", 0x4c00023c, C_INTEGERS),
    TYPE("UINT32_T", "uint32_t", 0x4c00043d, C_INTEGERS),
    TYPE("UINT64_T", "uint64_t", 0x4c00083e, C_INTEGERS),
    TYPE("AINT", "aint", 0x4c000843, FORTRAN_INTEGERS),
    TYPE("OFFSET", "offset", 0x4c000844, FORTRAN_INTEGERS),
    TYPE("COUNT", "count", 0x4c000845, FORTRAN_INTEGERS),
    TYPE("INTEGER", "integer", 0x4c00041b, FORTRAN_INTEGERS),
    TYPE("INTEGER1", "integer1", 0x4c00012d, FORTRAN_INTEGERS),
    TYPE("INTEGER2", "integer2", 0x4c00022f, FORTRAN_INTEGERS),
    TYPE("INTEGER4", "integer4", 0x4c000430, FORTRAN_INTEGERS),
    TYPE("INTEGER8", "integer8", 0x4c000831, FORTRAN_INTEGERS),
    TYPE("FLOAT", "float", 0x4c00040a, FLOATING_POINT),
    TYPE("DOUBLE", "double", 0x4c00080b, FLOATING_POINT),
    TYPE("LONG_DOUBLE", "long_double", 0x4c00100c, FLOATING_POINT),
    TYPE("REAL", "real", 0x4c00041c, FLOATING_POINT),
    TYPE("DOUBLE_PRECISION", "dblprec", 0x4c00081f, FLOATING_POINT),
    TYPE("REAL4", "real4", 0x4c000427, FLOATING_POINT),
    TYPE("REAL8", "real8", 0x4c000829, FLOATING_POINT),
    TYPE("REAL16", "real16", 0x4c00102b, FLOATING_POINT),
    TYPE("C_BOOL", "c_bool", 0x4c00013f, LOGICALS),
    TYPE("CXX_BOOL", "cxx_bool", 0x4c000133, LOGICALS),
    TYPE("LOGICAL", "logical", 0x4c00041d, LOGICALS),
    TYPE("C_FLOAT_COMPLEX", "c_float_complex", 0x4c000840, COMPLEX_NUMBERS),
    TYPE("C_DOUBLE_COMPLEX", "c_double_complex", 0x4c001041, COMPLEX_NUMBERS),
    TYPE("C_LONG_DOUBLE_COMPLEX", "c_long_double_complex", 0x4c002042, COMPLEX_NUMBERS),
    TYPE("CXX_FLOAT_COMPLEX", "cxx_cplex", 0x4c000834, COMPLEX_NUMBERS),
    TYPE("CXX_DOUBLE_COMPLEX", "cxx_dblcplex", 0x4c001035, COMPLEX_NUMBERS),
    TYPE("CXX_LONG_DOUBLE_COMPLEX", "cxx_ldblcplex", 0x4c002036, COMPLEX_NUMBERS),
    TYPE("COMPLEX", "cplex", 0x4c00081e, COMPLEX_NUMBERS),
    TYPE("DOUBLE_COMPLEX", "dblcplex", 0x4c001022, COMPLEX_NUMBERS),
    TYPE("COMPLEX8", "complex8", 0x4c000828, COMPLEX_NUMBERS),
    TYPE("COMPLEX16", "complex16", 0x4c00102a, COMPLEX_NUMBERS),
    TYPE("COMPLEX32", "complex32", 0x4c00202c, COMPLEX_NUMBERS),
    TYPE("FLOAT_INT", "float_int", 0x8c000000, VALUE_INDEX_PAIRS),
    TYPE("DOUBLE_INT", "double_int", 0x8c000001, VALUE_INDEX_PAIRS),
    TYPE("LONG_INT", "long_int", 0x8c000002, VALUE_INDEX_PAIRS),
    TYPE("SHORT_INT", "short_int", 0x8c000003, VALUE_INDEX_PAIRS),
    TYPE("LONG_DOUBLE_INT", "longdbl_int", 0x8c000004, VALUE_INDEX_PAIRS),
    TYPE("2INT", "2int", 0x4c000816, VALUE_INDEX_PAIRS),
    TYPE("2INTEGER", "2integer", 0x4c000820, VALUE_INDEX_PAIRS),
    TYPE("2REAL", "2real", 0x4c000821, VALUE_INDEX_PAIRS),
    TYPE("2DOUBLE_PRECISION", "2dblprec", 0x4c001023, VALUE_INDEX_PAIRS),
    TYPE("BYTE", "byte", 0x4c00010d, RAW_BYTES),
    TYPE("PACKED", "packed", 0x4c00010f, 0),
};
// clang-format on

void add_predefined_handles(void) {
    for (size_t i = 0; i < sizeof PREDEFINED_HANDLES / sizeof *PREDEFINED_HANDLES; i++) {
        const Predefined *predefined = &PREDEFINED_HANDLES[i];
#ifdef OPEN_MPI
        Word handle = (Word)find_variable(predefined->symbol);
        if (handle) {
            add_predefined(handle, predefined);
        }
#else
        add_predefined(predefined->number, predefined);
#endif
    }
}
