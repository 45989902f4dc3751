/* Describes the functions that move data, or that wait for it. */
#include "notation.h"

// clang-format off
#define DATA(sides, words) \
    BUFFER("buf", sides, words), COUNT("count", sides), DATATYPE("datatype", sides)
#define SEND_BUFFER BUFFER("sendbuf", OUT, "send buffer")
#define RECEIVE_BUFFER BUFFER("recvbuf", IN, "receive buffer")
#define SENT SEND_BUFFER, COUNT("sendcount", OUT), DATATYPE("sendtype", OUT)
#define RECEIVED RECEIVE_BUFFER, COUNT("recvcount", IN), DATATYPE("recvtype", IN)
#define SENT_VARIED(displacements) \
    SEND_BUFFER, COUNTS("sendcounts", OUT), DISPLACEMENTS(displacements, OUT), \
    DATATYPE("sendtype", OUT)
#define RECEIVED_VARIED(displacements) \
    RECEIVE_BUFFER, COUNTS("recvcounts", IN), DISPLACEMENTS(displacements, IN), \
    DATATYPE("recvtype", IN)
#define REDUCED(count) SEND_BUFFER, RECEIVE_BUFFER, count, DATATYPE("datatype", OUT | IN), REDUCTION
#define TO(tag) PEER("dest", OUT), TAG(tag, OUT)
#define FROM(tag) PEER("source", IN), TAG(tag, IN)

#define ORIGIN_DATA(sides) \
    BUFFER("origin_addr", sides, "origin buffer"), COUNT("origin_count", sides), \
    DATATYPE("origin_datatype", sides)
#define RESULT_BUFFER BUFFER("result_addr", IN, "result buffer")
#define TARGET_PLACE PEER("target_rank", TARGET), ANY_VALUE("target_disp")
#define TARGET_DATA TARGET_PLACE, COUNT("target_count", TARGET), DATATYPE("target_datatype", TARGET)
#define REQUESTS(count) LENGTH(count), ARRAY("array_of_requests", 0)
#define OFFSET SIZE("offset", 0)

const Description COMMUNICATION_FUNCTIONS[] = {
    /* Messages. */
    {"Send Ssend Bsend Rsend", {DATA(OUT, "send buffer"), TO("tag"), COMM}},
    {"Recv", {DATA(IN, "receive buffer"), FROM("tag"), COMM, STATUS}},
    {"Irecv", {DATA(IN, "receive buffer"), FROM("tag"), COMM, NEW_REQUEST}},
    {"Recv_init", {DATA(IN, "receive buffer"), FROM("tag"), COMM, PERSISTENT_REQUEST}},
    {"Sendrecv", {SENT, TO("sendtag"), RECEIVED, FROM("recvtag"), COMM, STATUS}},
    {"Isendrecv", {SENT, TO("sendtag"), RECEIVED, FROM("recvtag"), COMM, NEW_REQUEST}},
    {"Sendrecv_replace", {DATA(OUT | IN, "buffer"), TO("sendtag"), FROM("recvtag"), COMM, STATUS}},
    {"Isendrecv_replace",
     {DATA(OUT | IN, "buffer"), TO("sendtag"), FROM("recvtag"), COMM, NEW_REQUEST}},
    {"Probe", {FROM("tag"), COMM, STATUS}},
    {"Iprobe", {FROM("tag"), COMM, POINTER("flag"), STATUS}},
    {"Mprobe", {FROM("tag"), COMM, POINTER("message"), STATUS}},
    {"Improbe", {FROM("tag"), COMM, POINTER("flag"), POINTER("message"), STATUS}},
    {"Mrecv", {DATA(IN, "receive buffer"), {"message", ROLE_POINTER, IN}, STATUS}},
    {"Imrecv", {DATA(IN, "receive buffer"), {"message", ROLE_POINTER, IN}, NEW_REQUEST}},
    {"Buffer_attach", {BUFFER("buffer", IN, "buffer"), COUNT("size", IN)}},
    {"Buffer_detach", {POINTER("buffer_addr"), POINTER("size")}},
    {"Pack",
     {BUFFER("inbuf", OUT, "input buffer"), COUNT("incount", OUT), DATATYPE("datatype", OUT),
      BUFFER("outbuf", IN, "output buffer"), COUNT("outsize", IN), POSITION(IN), COMM},
     .check = check_packing},
    {"Unpack",
     {BUFFER("inbuf", OUT, "input buffer"), COUNT("insize", OUT), POSITION(OUT),
      BUFFER("outbuf", IN, "output buffer"), COUNT("outcount", IN), DATATYPE("datatype", IN),
      COMM},
     .check = check_packing},

    /* Requests. */
    {"Start Cancel", {POINTER("request")}},
    {"Request_free", {FREED(REQUEST, "request")}},
    {"Startall", {REQUESTS("count")}},
    {"Wait", {POINTER("request"), STATUS}},
    {"Test", {POINTER("request"), POINTER("flag"), STATUS}},
    {"Waitall", {REQUESTS("count"), STATUSES}},
    {"Testall", {REQUESTS("count"), POINTER("flag"), STATUSES}},
    {"Waitany", {REQUESTS("count"), POINTER("index"), STATUS}},
    {"Testany", {REQUESTS("count"), POINTER("index"), POINTER("flag"), STATUS}},
    {"Waitsome Testsome",
     {REQUESTS("incount"), POINTER("outcount"), ARRAY("array_of_indices", 0), STATUSES}},
    {"Request_get_status", {ANY_VALUE("request"), POINTER("flag"), STATUS}},

    /* Collectives. */
    {"Barrier", {COMM}},
    {"Bcast",
     {BUFFER("buffer", OUT | IN, "buffer"), COUNT("count", OUT | IN),
      DATATYPE("datatype", OUT | IN), ROOT, COMM},
     FLOW_BROADCAST},
    {"Gather", {SENT, RECEIVED, ROOT, COMM}, FLOW_GATHER},
    {"Gatherv", {SENT, RECEIVED_VARIED("displs"), ROOT, COMM}, FLOW_GATHER},
    {"Scatter", {SENT, RECEIVED, ROOT, COMM}, FLOW_SCATTER},
    {"Scatterv", {SENT_VARIED("displs"), RECEIVED, ROOT, COMM}, FLOW_SCATTER},
    {"Allgather", {SENT, RECEIVED, COMM}, FLOW_ALL_GATHER},
    {"Allgatherv", {SENT, RECEIVED_VARIED("displs"), COMM}, FLOW_ALL_GATHER},
    {"Alltoall", {SENT, RECEIVED, COMM}, FLOW_ALL_TO_ALL},
    {"Alltoallv", {SENT_VARIED("sdispls"), RECEIVED_VARIED("rdispls"), COMM}, FLOW_ALL_TO_ALL},
    {"Alltoallw",
     {SEND_BUFFER, COUNTS("sendcounts", OUT), DISPLACEMENTS("sdispls", OUT),
      DATATYPES("sendtypes", OUT), RECEIVE_BUFFER, COUNTS("recvcounts", IN),
      DISPLACEMENTS("rdispls", IN), DATATYPES("recvtypes", IN), COMM},
     FLOW_ALL_TO_ALL},
    {"Reduce", {REDUCED(COUNT("count", OUT | IN)), ROOT, COMM}, FLOW_REDUCE},
    {"Allreduce", {REDUCED(COUNT("count", OUT | IN)), COMM}, FLOW_ALL_REDUCE},
    {"Scan", {REDUCED(COUNT("count", OUT | IN)), COMM}, FLOW_SCAN, check_intra},
    {"Exscan", {REDUCED(COUNT("count", OUT | IN)), COMM}, FLOW_EXCLUSIVE_SCAN, check_intra},
    {"Reduce_scatter_block", {REDUCED(COUNT("recvcount", OUT | IN)), COMM}, FLOW_REDUCE_SCATTER},
    {"Reduce_scatter", {REDUCED(COUNTS("recvcounts", OUT | IN)), COMM}, FLOW_REDUCE_SCATTER},
    {"Reduce_local",
     {BUFFER("inbuf", OUT, "input buffer"), BUFFER("inoutbuf", IN, "result buffer"),
      COUNT("count", OUT | IN), DATATYPE("datatype", OUT | IN), REDUCTION}},
    {"Neighbor_allgather", {SENT, RECEIVED, COMM}, FLOW_NEIGHBOR_GATHER, check_has_topology},
    {"Neighbor_allgatherv", {SENT, RECEIVED_VARIED("displs"), COMM},
     FLOW_NEIGHBOR_GATHER, check_has_topology},
    {"Neighbor_alltoall", {SENT, RECEIVED, COMM}, FLOW_NEIGHBOR_ALL_TO_ALL, check_has_topology},
    {"Neighbor_alltoallv",
     {SENT_VARIED("sdispls"), RECEIVED_VARIED("rdispls"), COMM},
     FLOW_NEIGHBOR_ALL_TO_ALL, check_has_topology},
    {"Neighbor_alltoallw",
     {SEND_BUFFER, COUNTS("sendcounts", OUT), WIDE_DISPLACEMENTS("sdispls", OUT),
      DATATYPES("sendtypes", OUT), RECEIVE_BUFFER, COUNTS("recvcounts", IN),
      WIDE_DISPLACEMENTS("rdispls", IN), DATATYPES("recvtypes", IN), COMM},
     FLOW_NEIGHBOR_ALL_TO_ALL, check_has_topology},

    /* One-sided communication. */
    {"Put Rput", {ORIGIN_DATA(OUT), TARGET_DATA, WIN}, FLOW_ONE_SIDED},
    {"Get Rget", {ORIGIN_DATA(IN), TARGET_DATA, WIN}, FLOW_ONE_SIDED},
    {"Accumulate Raccumulate", {ORIGIN_DATA(OUT), TARGET_DATA, REDUCTION, WIN}, FLOW_ONE_SIDED},
    {"Get_accumulate Rget_accumulate",
     {ORIGIN_DATA(OUT), RESULT_BUFFER, COUNT("result_count", IN), DATATYPE("result_datatype", IN),
      TARGET_DATA, REDUCTION, WIN},
     FLOW_ONE_SIDED},
    {"Fetch_and_op",
     {BUFFER("origin_addr", OUT, "origin buffer"), RESULT_BUFFER,
      DATATYPE("datatype", OUT | IN | TARGET), TARGET_PLACE, REDUCTION, WIN},
     FLOW_ONE_SIDED, check_fetch},
    {"Compare_and_swap",
     {BUFFER("origin_addr", OUT, "origin buffer"),
      BUFFER("compare_addr", COMPARE, "compare buffer"), RESULT_BUFFER,
      DATATYPE("datatype", OUT | IN | COMPARE | TARGET), TARGET_PLACE, WIN},
     FLOW_ONE_SIDED, check_swap},

    /* Files. */
    {"File_read File_read_all File_read_shared File_read_ordered",
     {FH, DATA(IN, "buffer"), STATUS}},
    {"File_write File_write_all File_write_shared File_write_ordered",
     {FH, DATA(OUT, "buffer"), STATUS}},
    {"File_read_at File_read_at_all", {FH, OFFSET, DATA(IN, "buffer"), STATUS}},
    {"File_write_at File_write_at_all", {FH, OFFSET, DATA(OUT, "buffer"), STATUS}},
    {"File_iread File_iread_all File_iread_shared File_read_all_begin File_read_ordered_begin",
     {FH, DATA(IN, "buffer")}},
    {"File_iwrite File_iwrite_all File_iwrite_shared File_write_all_begin File_write_ordered_begin",
     {FH, DATA(OUT, "buffer")}},
    {"File_iread_at File_iread_at_all File_read_at_all_begin", {FH, OFFSET, DATA(IN, "buffer")}},
    {"File_iwrite_at File_iwrite_at_all File_write_at_all_begin",
     {FH, OFFSET, DATA(OUT, "buffer")}},
    {NULL},
};
// clang-format on
