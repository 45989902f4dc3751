/* This is the notation in which the tables of descriptions are written. */
#pragma once
#include "own_checks.h"

enum { OUT = 1 << OUTGOING, IN = 1 << INCOMING, COMPARE = 1 << COMPARED, TARGET = 1 << REMOTE };

// clang-format off
#define ANY_VALUE(name) {name, ROLE_ANY}

#define BUFFER(name, sides, text) {name, ROLE_BUFFER, sides, .words = text}
#define COUNT(name, sides) {name, ROLE_COUNT, sides}
#define COUNTS(name, sides) {name, ROLE_COUNTS, sides}
#define DISPLACEMENTS(name, sides) {name, ROLE_DISPLACEMENTS, sides}
#define WIDE_DISPLACEMENTS(name, sides) {name, ROLE_WIDE_DISPLACEMENTS, sides}
#define DATATYPE(name, sides) {name, ROLE_DATATYPE, sides, DATATYPE_HANDLE}
#define DATATYPES(name, sides) {name, ROLE_DATATYPES, sides, DATATYPE_HANDLE}
#define PEER(name, sides) {name, ROLE_PEER, sides}
#define TAG(name, sides) {name, ROLE_TAG, sides}
#define SIZE(name, sides) {name, ROLE_SIZE, sides}
#define POSITION(sides) {"position", ROLE_POSITION, sides}

#define ROOT {"root", ROLE_ROOT}
#define REDUCTION {"op", ROLE_REDUCTION, 0, OPERATION_HANDLE}
#define MEMBER(name) {name, ROLE_MEMBER}
#define LENGTH(name) {name, ROLE_LENGTH}
#define POSITIVE(name) {name, ROLE_POSITIVE}
#define UNIT {"disp_unit", ROLE_UNIT}

#define HANDLE(kind, name) {name, ROLE_HANDLE, 0, kind##_HANDLE}
#define NEW(kind, name) {name, ROLE_NEW_HANDLE, 0, kind##_HANDLE}
#define FREED(kind, name) {name, ROLE_FREED_HANDLE, 0, kind##_HANDLE}
#define COMMITTED(name) {name, ROLE_COMMITTED_HANDLE, 0, DATATYPE_HANDLE}
#define BORROWED(kind, name) {name, ROLE_BORROWED_HANDLE, 0, kind##_HANDLE}
#define BORROWED_PARTS {"array_of_datatypes", ROLE_BORROWED_PARTS, 0, DATATYPE_HANDLE}
#define COMM HANDLE(COMMUNICATOR, "comm")
#define WIN HANDLE(WINDOW, "win")
#define FH HANDLE(FILE, "fh")
#define HINTS HANDLE(INFO, "info")

#define POINTER(name) {name, ROLE_POINTER}
#define NEW_REQUEST POINTER("request")
#define PERSISTENT_REQUEST NEW(REQUEST, "request")
#define STATUS {"status", ROLE_STATUS}
#define ANY_ARRAY(name) {name, ROLE_ANY_ARRAY}
#define ARRAY(name, length_at) {name, ROLE_ARRAY, .length = length_at}
#define STATUSES {"array_of_statuses", ROLE_STATUSES, .length = 0}
#define BLOCK_LENGTHS {"array_of_blocklengths", ROLE_BLOCK_LENGTHS, .length = 0}
#define PART_TYPES {"array_of_types", ROLE_PART_TYPES, 0, DATATYPE_HANDLE, .length = 0}
// clang-format on
