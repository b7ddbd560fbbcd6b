/* The job of crates/esker/examples/flush.rs, through the stock C API. */

#include <hdf5.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define STEP (2 * 300)

static hid_t checked(hid_t result) {
    if (result < 0) exit(1);
    return result;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

int main(int count, char **arguments) {
    if (count != 4 && count != 5) return fputs("usage: flush FILE DATASETS ROUNDS [swmr]\n", stderr), 2;
    long datasets = atol(arguments[2]), rounds = atol(arguments[3]);
    hsize_t empty[] = {1, 0}, most[] = {1, H5S_UNLIMITED}, chunk[] = {1, STEP};

    hid_t access = H5Pcreate(H5P_FILE_ACCESS), creation = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_libver_bounds(access, H5F_LIBVER_LATEST, H5F_LIBVER_LATEST);
    H5Pset_chunk(creation, 2, chunk);
    H5Pset_obj_track_times(creation, 0);
    hid_t file = checked(H5Fcreate(arguments[1], H5F_ACC_TRUNC, H5P_DEFAULT, access));
    hid_t initial = H5Screate_simple(2, empty, most), memory = H5Screate_simple(2, chunk, NULL);
    hid_t *signals = calloc(datasets, sizeof *signals);
    for (long n = 0; n < datasets; n++) {
        char name[32];
        snprintf(name, sizeof name, "dset_%ld", n);
        signals[n] = checked(H5Dcreate2(file, name, H5T_NATIVE_INT64, initial, H5P_DEFAULT, creation, H5P_DEFAULT));
    }
    checked(count == 5 ? H5Fstart_swmr_write(file) : H5Fflush(file, H5F_SCOPE_LOCAL));

    for (long round = 0; round < rounds; round++) {
        hsize_t first[] = {0, round * STEP}, shape[] = {1, (round + 1) * STEP};
        int64_t block[STEP];
        for (int n = 0; n < STEP; n++) block[n] = round * STEP + n;
        double start = now();
        hid_t space = H5Screate_simple(2, shape, most);
        H5Sselect_hyperslab(space, H5S_SELECT_SET, first, NULL, chunk, NULL);
        for (long n = 0; n < datasets; n++) {
            checked(H5Dset_extent(signals[n], shape));
            checked(H5Dwrite(signals[n], H5T_NATIVE_INT64, memory, space, H5P_DEFAULT, block));
        }
        H5Sclose(space);
        checked(H5Fflush(file, H5F_SCOPE_LOCAL));
        printf("%.9f\n", now() - start);
    }
    for (long n = 0; n < datasets; n++) checked(H5Dclose(signals[n]));
    return H5Fclose(file) < 0;
}
