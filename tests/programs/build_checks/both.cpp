/* Only the lines that are marked get a warning while this is built. It is never run. */
#define OMPI_SKIP_MPICXX
#define MPICH_SKIP_MPICXX
#include <mpi.h>
#include <type_traits>
#include <typeinfo>
#include <vector>

template <class T> void send_by_trait(T *value) {
    if (std::is_same<T, int>::value)
        MPI_Send(value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    else
        MPI_Send(value, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
}

template <class T> void send_by_typeid(T *value) {
    if (typeid(T) == typeid(int))
        MPI_Send(value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
}
template void send_by_typeid(double *);

double exchange(std::vector<double> &values, int *number, int n) {
    send_by_trait(number);
    send_by_trait(values.data());
    MPI_Send(values.data(), n, MPI_FLOAT, 0, 0, MPI_COMM_WORLD); /* warned */
    MPI_Send(&values, n, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD); /* warned */

    MPI_Request request;
    MPI_Irecv(values.data(), n, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, &request);
    double first = 2 * values[0]; /* warned */
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return first;
}
