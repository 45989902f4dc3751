/* Threads that misuse MPI or that hang, and some that only look as if they did. Each rank has one
 * core, so no verdict may depend on threads that really run at once. */
#include "suite.h"
#include <omp.h>
#include <pthread.h>

PROGRAM(funneled_call_in_a_single, 2, "thread_misuse", "from a second thread, but it asked only for MPI_THREAD_FUNNELED") {
#pragma omp parallel num_threads(2)
#pragma omp single
    MPI_Barrier(WORLD); /* here */
}

PROGRAM(funneled_send_without_a_barrier, 2, "thread_misuse", "while another changed its send buffer") {
#pragma omp parallel num_threads(2)
    {
        /* The second thread writes from just before the call until after it. */
        static volatile int is_sent;
#pragma omp master
        {
            MPI_Sendrecv(out, 2, MPI_INT, other, 0, in, 2, MPI_INT, other, 0, WORLD, IGNORE); /* here */
            is_sent = 1;
        }
        while (!is_sent)
            ((volatile int *)out)[1]++;
    }
}

PROGRAM(serialized_calls_overlap, 2, "thread_misuse", "had two threads inside MPI at once") {
#pragma omp parallel num_threads(2)
    MPI_Send(&one, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD); /* here */
}

PROGRAM(threads_probe_the_same_message, 2, "thread_misuse", "use MPI_Mprobe") {
    MPI_Send(&one, 1, MPI_INT, other, 0, WORLD);
    MPI_Send(&one, 1, MPI_INT, other, 0, WORLD);
#pragma omp parallel num_threads(2)
    {
        MPI_Probe(other, 0, WORLD, IGNORE);                                   /* here */
        MPI_Recv(in + omp_get_thread_num(), 1, MPI_INT, other, 0, WORLD, IGNORE); /* here */
    }
}

PROGRAM(threads_all_receive_or_rest, 2, "deadlock", "A thread of rank 0 waits in MPI_Recv for rank 1 (tag") {
#pragma omp parallel num_threads(3)
    {
        int tag = omp_get_thread_num();
        if (tag == 0)
            MPI_Recv(in, 1, MPI_INT, other, 0, WORLD, IGNORE); /* here */
        if (tag == 1)
            MPI_Recv(in + 1, 1, MPI_INT, other, 1, WORLD, IGNORE); /* here */
#pragma omp barrier
        MPI_Send(&one, 1, MPI_INT, other, tag, WORLD);
    }
}

PROGRAM(funneled_master_after_a_single, 2) {
#pragma omp parallel num_threads(2)
    {
#pragma omp single nowait
        out[0] = 1;
#pragma omp sections
        {
#pragma omp section
            out[1] = 1;
        }
#pragma omp master
        MPI_Barrier(WORLD);
    }
}

/* This thread is not parked, since a timeout ends its wait. */
static void *send_after_a_timeout(void *nothing) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&mutex);
    pthread_cond_timedwait(&never, &mutex, &(struct timespec){.tv_sec = time(NULL) + 2});
    MPI_Send(&one, 1, MPI_INT, other, 9, WORLD);
    return nothing;
}

PROGRAM(threads_that_take_turns, 2) {
#pragma omp parallel num_threads(2)
    {
        int own;
        MPI_Barrier(MPI_COMM_SELF);
        MPI_Isend(&one, 1, MPI_INT, other, 0, WORLD, requests + omp_get_thread_num());
#pragma omp barrier
#pragma omp critical
        {
            MPI_Probe(other, 0, WORLD, IGNORE);
            MPI_Recv(&own, 1, MPI_INT, other, 0, WORLD, IGNORE);
        }
#pragma omp barrier
#pragma omp critical
        MPI_Barrier(WORLD);
    }
    MPI_Waitall(2, requests, statuses);

    pthread_t thread;
    pthread_create(&thread, NULL, send_after_a_timeout, NULL);
    MPI_Recv(&got, 1, MPI_INT, other, 9, WORLD, IGNORE);
    pthread_join(thread, NULL);
}
