/* Conversion: the library's own, a program's functions, exceptions, and memory for strings and lists. */

#include <math.h>

#include "check.h"

static void in_place(void) {
    union {
        int whole[4];
        double real[4];
        signed char small[4];
        char text[8];
    } buffer = {.whole = {1, -2, 300, -400}};
    OK(H5Tconvert(H5T_NATIVE_INT, H5T_NATIVE_DOUBLE, 4, &buffer, NULL, H5P_DEFAULT));
    CHECK(buffer.real[1] == -2 && buffer.real[3] == -400);
    OK(H5Tconvert(H5T_NATIVE_DOUBLE, H5T_NATIVE_SCHAR, 4, &buffer, NULL, H5P_DEFAULT));
    CHECK(buffer.small[1] == -2 && buffer.small[2] == 127 && buffer.small[3] == -128);
    FAILS(H5Tconvert(H5T_NATIVE_INT, H5T_C_S1, 1, &buffer, NULL, H5P_DEFAULT));

    hid_t spaced = H5Tcopy(H5T_FORTRAN_S1), ended = H5Tcopy(H5T_C_S1);
    OK(H5Tset_size(spaced, 4) | H5Tset_size(ended, 3));
    memcpy(buffer.text, "a   long", 8);
    OK(H5Tconvert(spaced, ended, 2, &buffer, NULL, H5P_DEFAULT));
    CHECK(memcmp(buffer.text, "a\0\0lo", 6) == 0);
    OK(H5Tclose(spaced) | H5Tclose(ended));
}

/* A member that the target lacks does not reach the target's gaps. */
static void gaps(void) {
    hid_t both = H5Tcreate(H5T_COMPOUND, 2 * sizeof(int));
    OK(H5Tinsert(both, "first", 0, H5T_NATIVE_INT));
    hid_t first = H5Tcopy(both);
    OK(H5Tinsert(both, "second", sizeof(int), H5T_NATIVE_INT));
    int buffer[] = {1, 2}, background[] = {8, 9};
    OK(H5Tconvert(both, first, 1, buffer, background, H5P_DEFAULT) | H5Tclose(both) | H5Tclose(first));
    CHECK(buffer[0] == 1 && buffer[1] == 9);
}

static int seen[8];

static H5T_conv_ret_t on_exception(H5T_conv_except_t kind, hid_t from, hid_t to, void *source, void *target, void *stop) {
    seen[kind]++;
    CHECK(H5Tequal(from, H5T_NATIVE_DOUBLE) == 1 && H5Tequal(to, H5T_NATIVE_SHORT) == 1);
    if (kind != H5T_CONV_EXCEPT_RANGE_HI) return *(int *)stop ? H5T_CONV_ABORT : H5T_CONV_UNHANDLED;
    *(short *)target = 7;
    return H5T_CONV_HANDLED;
}

static void exceptions(void) {
    hid_t list = H5Pcreate(H5P_DATASET_XFER);
    int stop = 0;
    double values[] = {1, 2.5, 1e9, -1e9, INFINITY}, again[] = {0.5};
    OK(H5Pset_type_conv_cb(list, on_exception, &stop));
    OK(H5Tconvert(H5T_NATIVE_DOUBLE, H5T_NATIVE_SHORT, 5, values, NULL, list));
    CHECK(memcmp(values, (short[]){1, 2, 7, -32768, 7}, 10) == 0);
    CHECK(seen[H5T_CONV_EXCEPT_RANGE_HI] == 2 && seen[H5T_CONV_EXCEPT_RANGE_LOW] == 1 && seen[H5T_CONV_EXCEPT_TRUNCATE] == 1);
    stop = 1;
    FAILS(H5Tconvert(H5T_NATIVE_DOUBLE, H5T_NATIVE_SHORT, 1, again, NULL, list));
    OK(H5Pclose(list));
}

static int states;

/* From a digit of one byte to an integer of four, added to the background. */
static herr_t add_digit(hid_t from, hid_t to, H5T_cdata_t *data, size_t count, size_t stride, size_t old_stride,
                        void *buffer, void *background, hid_t list) {
    if (data->command == H5T_CONV_INIT) {
        if (H5Tget_size(from) != 1 || H5Tget_size(to) != 4) return -1;
        data->need_bkg = H5T_BKG_YES;
        data->priv = malloc(1);
        states++;
    } else if (data->command == H5T_CONV_FREE) {
        free(data->priv);
        states--;
    }
    for (size_t n = count; n-- > 0;) {
        int value;
        memcpy(&value, (char *)background + n * (old_stride ? old_stride : 4), 4);
        value += ((char *)buffer)[n * (stride ? stride : 1)] - '0';
        memcpy((char *)buffer + n * (stride ? stride : 4), &value, 4);
    }
    return 0;
}

static void registered(H5T_pers_t persistence) {
    struct target {
        int other, digit;
    } buffer[2], old[2] = {{1, 10}, {2, 20}};
    hid_t from = H5Tcreate(H5T_COMPOUND, 1), to = H5Tcreate(H5T_COMPOUND, sizeof(struct target));
    OK(H5Tinsert(from, "digit", 0, H5T_C_S1) | H5Tinsert(to, "other", 0, H5T_NATIVE_INT) | H5Tinsert(to, "digit", 4, H5T_NATIVE_INT));
    OK(H5Tregister(persistence, "digits", H5T_C_S1, H5T_NATIVE_INT, add_digit));

    H5T_cdata_t *data;
    CHECK(H5Tfind(H5T_C_S1, H5T_NATIVE_INT, &data) == add_digit && data->need_bkg == H5T_BKG_YES);
    FAILS(H5Tconvert(H5T_C_S1, H5T_NATIVE_SHORT, 1, buffer, NULL, H5P_DEFAULT));
    memcpy(buffer, "37", 2);
    OK(H5Tconvert(from, to, 2, buffer, old, H5P_DEFAULT));
    CHECK(buffer[0].other == 1 && buffer[0].digit == 13 && buffer[1].other == 2 && buffer[1].digit == 27);

    /* HDF5 1.14 would use a freed conversion for an array type that it has met before. */
    unsigned rank = persistence == H5T_PERS_HARD ? 1 : 2;
    hsize_t shape[] = {3, 1};
    int sums[3], ones[3] = {1, 1, 1};
    hid_t digits = H5Tarray_create2(H5T_C_S1, rank, shape), numbers = H5Tarray_create2(H5T_NATIVE_INT, rank, shape);
    memcpy(sums, "456", 3);
    OK(H5Tconvert(digits, numbers, 1, sums, ones, H5P_DEFAULT));
    CHECK(sums[0] == 5 && sums[2] == 7);

    OK(H5Tunregister(persistence, "digits", -1, -1, add_digit));
    CHECK(states == 0);
    FAILS(H5Tconvert(H5T_C_S1, H5T_NATIVE_INT, 1, buffer, old, H5P_DEFAULT));
    OK(H5Tclose(from) | H5Tclose(to) | H5Tclose(digits) | H5Tclose(numbers));
}

static void *allocate(size_t size, void *live) {
    ++*(int *)live;
    return malloc(size);
}

static void release(void *memory, void *live) {
    *(int *)live -= memory != NULL;
    free(memory);
}

struct entry {
    char *name;
    hvl_t words;
    int number;
};

static void strings_and_lists(void) {
    hid_t string = H5Tcreate(H5T_STRING, H5T_VARIABLE), words = H5Tvlen_create(string);
    hid_t type = H5Tcreate(H5T_COMPOUND, sizeof(struct entry)), number = H5Tcreate(H5T_COMPOUND, sizeof(short));
    OK(H5Tinsert(type, "name", offsetof(struct entry, name), string) | H5Tinsert(type, "words", offsetof(struct entry, words), words));
    OK(H5Tinsert(type, "number", offsetof(struct entry, number), H5T_NATIVE_INT) | H5Tinsert(number, "number", 0, H5T_NATIVE_SHORT));
    char *some[] = {"one", "", "three"};
    struct entry given[3] = {{"first", {3, some}, 1}, {NULL, {0, NULL}, 2}, {"", {1, some}, 3}}, got[3];

    hsize_t count = 3, size, start = 0, one = 1;
    hid_t file = H5Fcreate("lists.h5", H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT), space = H5Screate_simple(1, &count, NULL);
    hid_t data = H5Dcreate2(file, "data", type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    OK(H5Dwrite(data, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, given));
    /* A write of one member keeps the others. */
    OK(H5Dwrite(data, number, H5S_ALL, H5S_ALL, H5P_DEFAULT, (short[]){7, 8, 9}));
    OK(H5Dvlen_get_buf_size(data, type, space, &size));
    CHECK(size == 6 + 3 * 8 + 4 + 1 + 6 + 1 + 8 + 4);

    int live = 0;
    hid_t list = H5Pcreate(H5P_DATASET_XFER);
    OK(H5Pset_vlen_mem_manager(list, allocate, &live, release, &live));
    OK(H5Dread(data, type, H5S_ALL, H5S_ALL, list, got));
    CHECK(live == 8 && strcmp(got[0].name, "first") == 0 && strcmp(((char **)got[0].words.p)[2], "three") == 0);
    CHECK(!got[1].name && got[1].words.len == 0 && !got[1].words.p && strcmp(got[2].name, "") == 0 && got[2].number == 9);
    OK(H5Sselect_hyperslab(space, H5S_SELECT_SET, &start, NULL, &one, NULL) | H5Treclaim(type, space, list, got));
    CHECK(live == 3);
    OK(H5Sselect_elements(space, H5S_SELECT_SET, 2, (hsize_t[]){2, 1}) | H5Treclaim(type, space, list, got));
    CHECK(live == 0);

    /* In memory, a list is copied. */
    hid_t shorts = H5Tvlen_create(H5T_NATIVE_SHORT), doubles = H5Tvlen_create(H5T_NATIVE_DOUBLE);
    hvl_t items = {2, (short[]){5, 6}};
    OK(H5Tconvert(shorts, doubles, 1, &items, NULL, list));
    CHECK(live == 1 && items.len == 2 && ((double *)items.p)[1] == 6);
    free(items.p);
    OK(H5Tclose(shorts) | H5Tclose(doubles) | H5Tclose(string) | H5Tclose(words) | H5Tclose(type) | H5Tclose(number));
    OK(H5Pclose(list) | H5Sclose(space) | H5Dclose(data) | H5Fclose(file));
}

int main(void) {
    in_place();
    gaps();
    exceptions();
    registered(H5T_PERS_HARD);
    registered(H5T_PERS_SOFT);
    strings_and_lists();
    return 0;
}
