/* Ordinary calls of HDF5's C interface. Prints each job's name, and the least seconds of one. */

#include <hdf5.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { COUNT = 1000, SIDE = 512, PIECE = 16, TRIES = 7 };
#define D H5P_DEFAULT
#define FLOAT H5T_NATIVE_FLOAT

static char path[4096], other[4096], names[COUNT][16];
static hid_t file, group, array, plain, texts, scalar, four, piece, text;
static float values[SIDE * SIDE];

static hid_t ok(hid_t result) {
    if (result < 0) exit(1);
    return result;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static void set_attribute(hid_t object, const char *name) {
    hid_t attribute = ok(H5Acreate2(object, name, FLOAT, scalar, D, D));
    ok(H5Awrite(attribute, FLOAT, values));
    H5Aclose(attribute);
}

static void add_dataset(hid_t parent, const char *name) {
    hid_t made = ok(H5Dcreate2(parent, name, FLOAT, four, D, D, D));
    ok(H5Dwrite(made, FLOAT, H5S_ALL, H5S_ALL, D, values));
    H5Dclose(made);
}

static void make(void) {
    file = ok(H5Fcreate(path, H5F_ACC_TRUNC, D, D));
    hid_t space = H5Screate_simple(2, (hsize_t[]){SIDE, SIDE}, (hsize_t[]){H5S_UNLIMITED, SIDE});
    hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_chunk(creation, 2, (hsize_t[]){64, 64});
    array = ok(H5Dcreate2(file, "array", FLOAT, space, D, creation, D));
    plain = ok(H5Dcreate2(file, "plain", FLOAT, H5Screate_simple(2, (hsize_t[]){SIDE, SIDE}, NULL), D, D, D));
    texts = ok(H5Dcreate2(file, "texts", text, four, D, D, D));
    ok(H5Dwrite(array, FLOAT, H5S_ALL, H5S_ALL, D, values));
    ok(H5Dwrite(plain, FLOAT, H5S_ALL, H5S_ALL, D, values));
    ok(H5Dwrite(texts, text, H5S_ALL, H5S_ALL, D, (const char *[]){"one", "two", "three", "four"}));
    set_attribute(array, "scale");
    group = ok(H5Gcreate2(file, "group", D, D, D));
    for (int n = 0; n < COUNT; n++) add_dataset(group, names[n]);
    ok(H5Fflush(file, H5F_SCOPE_LOCAL));
}

static void move(hid_t dataset, hid_t type, hsize_t row, hsize_t column, int writes) {
    hid_t space = H5Dget_space(dataset);
    H5Sselect_hyperslab(space, H5S_SELECT_SET, (hsize_t[]){row, column}, NULL, (hsize_t[]){1, PIECE}, NULL);
    ok(writes ? H5Dwrite(dataset, type, piece, space, D, values) : H5Dread(dataset, type, piece, space, D, values));
    H5Sclose(space);
}

static herr_t pass(hid_t parent, const char *name, const H5L_info2_t *info, void *data) { return 0; }
static herr_t visit(hid_t parent, const char *name, const H5O_info2_t *info, void *data) { return 0; }

/* Runs the statements `count` times in a new file, and then closes that. */
#define JOB(name, count, ...)                                   \
    if (strstr(name, given > 2 ? arguments[2] : "")) {          \
        double least = 1e9;                                     \
        for (int try = 0; try < TRIES; try++) {                 \
            make();                                             \
            double start = now();                               \
            for (int n = 0; n < (count); n++) { __VA_ARGS__; }  \
            ok(H5Fflush(file, H5F_SCOPE_LOCAL));                \
            double seconds = (now() - start) / (count);         \
            least = seconds < least ? seconds : least;          \
            H5Dclose(array), H5Dclose(plain), H5Dclose(texts), H5Gclose(group), ok(H5Fclose(file)); \
        }                                                       \
        printf("%s\t%.9f\n", name, least);                      \
    }

int main(int given, char **arguments) {
    if (given < 2) return fputs("usage: calls FILE [PART OF A JOB'S NAME]\n", stderr), 2;
    snprintf(path, sizeof path, "%s", arguments[1]);
    snprintf(other, sizeof other, "%s.other", arguments[1]);
    for (int n = 0; n < COUNT; n++) snprintf(names[n], sizeof *names, "item%d", n);
    scalar = H5Screate(H5S_SCALAR), four = H5Screate_simple(1, (hsize_t[]){4}, NULL);
    piece = H5Screate_simple(2, (hsize_t[]){1, PIECE}, NULL);
    text = H5Tcopy(H5T_C_S1);
    H5Tset_size(text, H5T_VARIABLE);
    H5Fclose(ok(H5Fcreate(other, H5F_ACC_TRUNC, D, D)));
    H5O_info2_t info;
    char *strings[4];

    JOB("open and close a file", 200, H5Fclose(ok(H5Fopen(other, H5F_ACC_RDONLY, D))))
    JOB("create and close a file", 50, H5Fclose(ok(H5Fcreate(other, H5F_ACC_TRUNC, D, D))))
    JOB("create a group", COUNT, H5Gclose(ok(H5Gcreate2(file, names[n], D, D, D))))
    JOB("create and write a small dataset", COUNT, add_dataset(file, names[n]))
    JOB("create and write an attribute", 100, set_attribute(plain, names[n]))
    JOB("delete a dataset", COUNT, ok(H5Ldelete(group, names[n], D)))
    JOB("find a link", COUNT, ok(H5Lexists(group, names[n], D)))
    JOB("list 1,000 links", 10, ok(H5Literate2(group, H5_INDEX_NAME, H5_ITER_INC, NULL, pass, NULL)))
    JOB("visit 1,000 objects", 3, ok(H5Ovisit3(file, H5_INDEX_NAME, H5_ITER_INC, visit, NULL, H5O_INFO_BASIC)))
    JOB("describe an object", COUNT, ok(H5Oget_info_by_name3(group, names[n], &info, H5O_INFO_BASIC, D)))
    JOB("open and read a small dataset", COUNT, hid_t it = ok(H5Dopen2(group, names[n], D));
        ok(H5Dread(it, FLOAT, H5S_ALL, H5S_ALL, D, values)); H5Dclose(it))
    JOB("get a dataset's type, space and list", COUNT, H5Tclose(ok(H5Dget_type(array)));
        H5Sclose(ok(H5Dget_space(array))); H5Pclose(ok(H5Dget_create_plist(array))))
    JOB("open and read an attribute", COUNT, hid_t it = ok(H5Aopen(array, "scale", D));
        ok(H5Aread(it, FLOAT, values)); H5Aclose(it))
    JOB("read 16 values of a chunk", 10 * COUNT, move(array, FLOAT, n * 37 % SIDE, n * PIECE % SIDE, 0))
    JOB("the same, converted", 10 * COUNT, move(array, H5T_NATIVE_DOUBLE, n * 37 % SIDE, n * PIECE % SIDE, 0))
    JOB("read 16 contiguous values, in order", 10 * COUNT, move(plain, FLOAT, n * PIECE / SIDE, n * PIECE % SIDE, 0))
    JOB("write 16 values of a chunk", 10 * COUNT, move(array, FLOAT, n * 37 % SIDE, n * PIECE % SIDE, 1))
    JOB("write 16 contiguous values, in order", 10 * COUNT, move(plain, FLOAT, n * PIECE / SIDE, n * PIECE % SIDE, 1))
    JOB("extend, and write 16 values", COUNT, ok(H5Dset_extent(array, (hsize_t[]){SIDE + n + 1, SIDE}));
        move(array, FLOAT, SIDE + n, 0, 1))
    JOB("read four strings", COUNT, ok(H5Dread(texts, text, H5S_ALL, H5S_ALL, D, strings));
        ok(H5Treclaim(text, four, D, strings)))
    JOB("build a compound type", COUNT, hid_t it = H5Tcreate(H5T_COMPOUND, 16); H5Tinsert(it, "a", 0, FLOAT);
        H5Tinsert(it, "b", 8, H5T_NATIVE_INT64); H5Tclose(it))
    JOB("build a property list", COUNT, hid_t it = H5Pcreate(H5P_DATASET_CREATE);
        H5Pset_chunk(it, 1, (hsize_t[]){8}); H5Pset_deflate(it, 4); H5Pclose(it))
    JOB("flush with no change", COUNT, ok(H5Fflush(file, H5F_SCOPE_LOCAL)))
}
