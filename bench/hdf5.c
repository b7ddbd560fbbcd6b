/* Jobs for HDF5's C interface. Each prints the seconds of its timed part. */

#include <hdf5.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { RECORDS = 300, SIDE = 512, PIECE = 16, FILES = 4 };

static const char *path;
static long count;

static hid_t checked(hid_t result) {
    if (result < 0) exit(1);
    return result;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

/* A round opens each dataset again and never closes it, appends to it, and then flushes. Gives a round's mean. */
static double flush(long rounds) {
    struct record { double value; int64_t time; } block[RECORDS] = {0};
    hsize_t empty[] = {1, 0}, most[] = {1, H5S_UNLIMITED}, chunk[] = {1, RECORDS};
    hid_t access = H5Pcreate(H5P_FILE_ACCESS), creation = H5Pcreate(H5P_DATASET_CREATE);
    hid_t type = H5Tcreate(H5T_COMPOUND, sizeof *block), initial = H5Screate_simple(2, empty, most);
    H5Tinsert(type, "value", HOFFSET(struct record, value), H5T_NATIVE_DOUBLE);
    H5Tinsert(type, "time", HOFFSET(struct record, time), H5T_NATIVE_INT64);
    H5Pset_cache(access, 0, 0, 0, 1);
    H5Pset_chunk(creation, 2, chunk);
    hid_t file = checked(H5Fcreate(path, H5F_ACC_TRUNC | H5F_ACC_SWMR_WRITE, H5P_DEFAULT, access));
    char name[32];
    for (long n = 0; n < count; n++) {
        snprintf(name, sizeof name, "signal%ld", n);
        checked(H5Dcreate2(file, name, type, initial, H5P_DEFAULT, creation, H5P_DEFAULT));
    }
    double start = now();
    for (long round = 0; round < rounds; round++) {
        hsize_t first[] = {0, round * RECORDS}, shape[] = {1, (round + 1) * RECORDS};
        for (int n = 0; n < RECORDS; n++) block[n].time = round * RECORDS + n;
        for (long n = 0; n < count; n++) {
            snprintf(name, sizeof name, "signal%ld", n);
            hid_t dataset = checked(H5Dopen2(file, name, H5P_DEFAULT));
            checked(H5Dset_extent(dataset, shape));
            hid_t space = H5Dget_space(dataset), memory = H5Screate_simple(2, chunk, NULL);
            H5Sselect_hyperslab(space, H5S_SELECT_SET, first, NULL, chunk, NULL);
            checked(H5Dwrite(dataset, type, memory, space, H5P_DEFAULT, block));
            H5Sclose(space);
            H5Sclose(memory);
        }
        checked(H5Fflush(file, H5F_SCOPE_GLOBAL));
    }
    double seconds = (now() - start) / rounds;
    checked(H5Fclose(file));
    return seconds;
}

/* A new file with one chunked array. */
static hid_t make(int number) {
    static float values[SIDE][SIDE];
    char name[4096];
    snprintf(name, sizeof name, "%s.%d", path, number);
    hid_t file = checked(H5Fcreate(name, H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT));
    hid_t space = H5Screate_simple(2, (hsize_t[]){SIDE, SIDE}, NULL), creation = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_chunk(creation, 2, (hsize_t[]){64, 64});
    hid_t dataset = checked(H5Dcreate2(file, "array", H5T_NATIVE_FLOAT, space, H5P_DEFAULT, creation, H5P_DEFAULT));
    checked(H5Dwrite(dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
    checked(H5Fflush(file, H5F_SCOPE_LOCAL));
    return dataset;
}

static void *read_pieces(void *id) {
    float piece[PIECE];
    hsize_t shape[] = {1, PIECE};
    hid_t dataset = *(hid_t *)id, memory = H5Screate_simple(2, shape, NULL);
    for (long n = 0; n < count; n++) {
        hid_t space = H5Dget_space(dataset);
        H5Sselect_hyperslab(space, H5S_SELECT_SET, (hsize_t[]){n * 37 % SIDE, n * PIECE % SIDE}, NULL, shape, NULL);
        checked(H5Dread(dataset, H5T_NATIVE_FLOAT, memory, space, H5P_DEFAULT, piece));
        H5Sclose(space);
    }
    return NULL;
}

/* Reads pieces of four files, one after another or each on a thread. */
static double files(int has_threads) {
    hid_t datasets[FILES];
    pthread_t threads[FILES];
    for (int n = 0; n < FILES; n++) datasets[n] = make(n);
    double start = now();
    for (int n = 0; n < FILES; n++) {
        if (has_threads) pthread_create(&threads[n], NULL, read_pieces, &datasets[n]);
        else read_pieces(&datasets[n]);
    }
    for (int n = 0; has_threads && n < FILES; n++) pthread_join(threads[n], NULL);
    return now() - start;
}

int main(int given, char **arguments) {
    if (given != 4) return fputs("usage: hdf5 JOB FILE COUNT\n", stderr), 2;
    const char *job = arguments[1];
    path = arguments[2], count = atol(arguments[3]);
    printf("%.9f\n", !strcmp(job, "flush") ? flush(5) : files(!strcmp(job, "threads")));
}
