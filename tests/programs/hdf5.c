/* Each rank writes its number into one dataset with parallel HDF5, and the last reads them all back. */
#include <hdf5.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    hid_t access = H5Pcreate(H5P_FILE_ACCESS), transfer = H5Pcreate(H5P_DATASET_XFER);
    H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
    H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE);

    hsize_t all = size, one = 1, own = rank;
    hid_t file = H5Fcreate("ranks.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access);
    hid_t space = H5Screate_simple(1, &all, NULL), memory = H5Screate_simple(1, &one, NULL);
    hid_t data = H5Dcreate(file, "ranks", H5T_NATIVE_INT, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    H5Sselect_hyperslab(space, H5S_SELECT_SET, &own, NULL, &one, NULL);
    H5Dwrite(data, H5T_NATIVE_INT, memory, space, transfer, &rank);
    H5Dclose(data);
    H5Fclose(file);
    H5Pclose(access);

    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == size - 1) {
        int read[4] = {0};
        file = H5Fopen("ranks.h5", H5F_ACC_RDONLY, H5P_DEFAULT);
        H5Dread(H5Dopen(file, "ranks", H5P_DEFAULT), H5T_NATIVE_INT, H5S_ALL, H5S_ALL, H5P_DEFAULT, read);
        printf("%d %d %d %d\n", read[0], read[1], read[2], read[3]);
    }
    return MPI_Finalize();
}
