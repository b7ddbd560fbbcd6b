/* Datasets: transfers, storage, chunks, and a program's own filters. */

#include "check.h"

#define INT H5T_NATIVE_INT
#define WHOLE H5S_ALL, H5S_ALL, H5P_DEFAULT

enum { ROWS = 8, COLUMNS = 10, ALL = ROWS * COLUMNS, FLIP = 400 };

static const hsize_t shape[] = {ROWS, COLUMNS}, chunk[] = {4, 5};
static int numbers[ALL], found[ALL];
static hid_t file;

static hid_t chunked(void) {
    hid_t list = H5Pcreate(H5P_DATASET_CREATE);
    OK(H5Pset_chunk(list, 2, chunk));
    return list;
}

/* Takes the list. */
static hid_t make(const char *name, hid_t list) {
    hsize_t most[] = {H5Pget_layout(list) == H5D_CHUNKED ? H5S_UNLIMITED : ROWS, COLUMNS};
    hid_t space = H5Screate_simple(2, shape, most), dataset = H5Dcreate2(file, name, INT, space, H5P_DEFAULT, list, H5P_DEFAULT);
    OK(dataset | H5Sclose(space) | H5Pclose(list));
    return dataset;
}

/* Twelve elements, chosen in one of four ways. */
static hid_t twelve(int way) {
    hid_t space = H5Screate_simple(2, shape, NULL);
    hsize_t points[12][2];
    for (int n = 0; n < 12; n++) points[n][0] = (30 - n) % ROWS, points[n][1] = n * 3 % COLUMNS;
    if (way == 0) OK(H5Sselect_elements(space, H5S_SELECT_SET, 12, *points));
    if (way == 1) OK(H5Sselect_hyperslab(space, H5S_SELECT_SET, (hsize_t[]){1, 1}, (hsize_t[]){2, 5}, (hsize_t[]){3, 2}, (hsize_t[]){1, 2}));
    if (way >= 2) OK(H5Sselect_hyperslab(space, H5S_SELECT_SET, (hsize_t[]){2, 2}, NULL, (hsize_t[]){way, way == 2 ? 4 : way + 1}, NULL));
    if (way == 2) OK(H5Sselect_hyperslab(space, H5S_SELECT_OR, (hsize_t[]){6, 0}, NULL, (hsize_t[]){1, 4}, NULL));
    if (way == 3) OK(H5Soffset_simple(space, (hssize_t[]){-1, 3}));
    return space;
}

static void selections(hid_t dataset) {
    for (int way = 0; way < 16; way++) {
        hid_t stored = twelve(way / 4), memory = twelve(way % 4);
        int from[12], to[12], changed = 0;
        double real[ALL] = {0};
        OK(H5Dgather(stored, numbers, INT, sizeof from, from, NULL, NULL));
        OK(H5Dgather(memory, numbers, INT, sizeof to, to, NULL, NULL));
        OK(H5Dwrite(dataset, INT, WHOLE, numbers));
        memset(found, 0, sizeof found);
        OK(H5Dread(dataset, INT, memory, stored, H5P_DEFAULT, found));
        OK(H5Dread(dataset, H5T_NATIVE_DOUBLE, memory, stored, H5P_DEFAULT, real));
        for (int n = 0; n < 12; n++) CHECK(found[to[n]] == from[n] && real[to[n]] == from[n]);
        for (int n = 0; n < ALL; n++) CHECK(found[n] == real[n]);
        for (int n = 0; n < ALL; n++) real[n] = -1 - n;
        OK(H5Dwrite(dataset, H5T_NATIVE_DOUBLE, memory, stored, H5P_DEFAULT, real) | H5Dread(dataset, INT, WHOLE, found));
        for (int n = 0; n < 12; n++) CHECK(found[from[n]] == -1 - to[n]);
        for (int n = 0; n < ALL; n++) changed += found[n] != n;
        CHECK(changed == 12);
        OK(H5Dread(dataset, INT, H5S_BLOCK, stored, H5P_DEFAULT, found));
        CHECK(found[11] == -1 - to[11]);
        FAILS(H5Dread(dataset, INT, memory, H5S_ALL, H5P_DEFAULT, found));
        OK(H5Soffset_simple(stored, (hssize_t[]){ROWS, 0}));
        FAILS(H5Dread(dataset, INT, memory, stored, H5P_DEFAULT, found));
        OK(H5Sclose(stored) | H5Sclose(memory));
    }
    FAILS(H5Dread(dataset, INT, WHOLE, NULL));
    OK(H5Dclose(dataset));
}

static void transforms(void) {
    hid_t dataset = make("transformed", chunked()), list = H5Pcreate(H5P_DATASET_XFER);
    OK(H5Pset_data_transform(list, "(x + 3) * 2 - 7/2"));
    OK(H5Dwrite(dataset, INT, H5S_ALL, H5S_ALL, list, numbers) | H5Pset_data_transform(list, "-x / 2"));
    OK(H5Dread(dataset, INT, H5S_ALL, H5S_ALL, list, found));
    CHECK(numbers[10] == 10 && found[10] == -11);
    /* Stock frees the last transform twice after this. */
    if (ON_ESKER) FAILS(H5Pset_data_transform(list, "x + * 2"));
    OK(H5Dclose(dataset) | H5Pclose(list));
}

/* A conversion too large to be made at once. */
static void bands(void) {
    enum { HEIGHT = 2200, WIDTH = 4000 };
    hid_t list = H5Pcreate(H5P_DATASET_CREATE), space = H5Screate_simple(3, (hsize_t[]){1, 2 * HEIGHT, WIDTH}, NULL);
    OK(H5Pset_chunk(list, 3, (hsize_t[]){1, 7, WIDTH}));
    hid_t dataset = H5Dcreate2(file, "bands", H5T_NATIVE_LLONG, space, H5P_DEFAULT, list, H5P_DEFAULT);
    OK(H5Sselect_hyperslab(space, H5S_SELECT_SET, (hsize_t[]){0, 1, 0}, (hsize_t[]){1, 2, 1}, (hsize_t[]){1, HEIGHT, WIDTH}, NULL));
    short (*rows)[WIDTH] = calloc(2 * HEIGHT, sizeof *rows);
    for (int n = 0; n < HEIGHT; n++) rows[n][n] = n;
    OK(H5Dwrite(dataset, H5T_NATIVE_SHORT, H5S_BLOCK, space, H5P_DEFAULT, rows) | H5Dread(dataset, H5T_NATIVE_SHORT, WHOLE, rows));
    for (int n = 0; n < HEIGHT; n++) CHECK(rows[2 * n][n] == 0 && rows[2 * n + 1][n] == n);
    free(rows);
    OK(H5Dclose(dataset) | H5Sclose(space) | H5Pclose(list));
}

/* What lies between a memory type's members is the program's. */
static void gaps(void) {
    hid_t both = H5Tcreate(H5T_COMPOUND, 8), first = H5Tcopy(both), space = H5Screate(H5S_SCALAR);
    OK(H5Tinsert(both, "a", 0, INT) | H5Tinsert(both, "b", 4, INT) | H5Tinsert(first, "a", 0, INT));
    hid_t dataset = H5Dcreate2(file, "pair", both, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    int pair[] = {-1, -1};
    OK(H5Dwrite(dataset, both, WHOLE, numbers + 5) | H5Dread(dataset, first, WHOLE, pair));
    CHECK(pair[0] == 5 && pair[1] == -1);
    OK(H5Dclose(dataset) | H5Sclose(space) | H5Tclose(both) | H5Tclose(first));
}

static void allocation(void) {
    hid_t list = chunked();
    H5D_space_status_t status;
    H5D_alloc_time_t time;
    hsize_t count;
    double fill = 7;
    OK(H5Pset_fill_value(list, H5T_NATIVE_DOUBLE, &fill) | H5Pset_alloc_time(list, H5D_ALLOC_TIME_EARLY));
    OK(H5Dclose(make("early", list)));
    hid_t dataset = H5Dopen2(file, "early", H5P_DEFAULT);
    OK(H5Dread(dataset, INT, WHOLE, found) | H5Dset_extent(dataset, (hsize_t[]){9, COLUMNS}));
    OK(H5Dget_space_status(dataset, &status) | H5Dget_num_chunks(dataset, H5S_ALL, &count));
    CHECK(found[ALL - 1] == 7 && status == H5D_SPACE_STATUS_ALLOCATED && count == 6);
    list = H5Dget_create_plist(dataset), fill = 0;
    OK(H5Pget_alloc_time(list, &time) | H5Pget_fill_value(list, H5T_NATIVE_DOUBLE, &fill));
    CHECK(time == H5D_ALLOC_TIME_EARLY && fill == 7);
    FAILS(H5Dset_extent(dataset, (hsize_t[]){9, COLUMNS + 1}));
    OK(H5Dclose(dataset) | H5Pset_layout(list, H5D_CONTIGUOUS));
    dataset = make("early and contiguous", list);
    CHECK(H5Dget_offset(dataset) != HADDR_UNDEF && H5Dget_storage_size(dataset) == sizeof numbers);
    OK(H5Dread(dataset, INT, WHOLE, found) | H5Dclose(dataset));
    CHECK(found[3] == 7);
}

static int count_chunk(const hsize_t *first, unsigned skipped, haddr_t address, hsize_t size, void *count) {
    return ++*(int *)count, first[0] != 4 || first[1] != 5 || skipped != 1 || size != 80 ? -1 : 0;
}

static void direct_chunks(void) {
    hid_t list = chunked();
    OK(H5Pset_deflate(list, 4));
    hid_t dataset = make("direct", list);
    hsize_t first[2], size;
    uint32_t skipped;
    haddr_t address;
    int count = 0;
    OK(H5Dwrite_chunk(dataset, H5P_DEFAULT, 1, chunk, 80, numbers) | H5Dchunk_iter(dataset, H5P_DEFAULT, count_chunk, &count));
    FAILS(H5Dwrite_chunk(dataset, H5P_DEFAULT, 1, (hsize_t[]){1, 0}, 80, numbers));
    OK(H5Dget_chunk_info(dataset, H5S_ALL, 0, first, &skipped, &address, &size));
    CHECK(count == 1 && first[1] == 5 && skipped == 1 && size == 80);
    OK(H5Dget_chunk_info_by_coord(dataset, (hsize_t[]){0, 0}, &skipped, &address, &size));
    CHECK(address == HADDR_UNDEF && size == 0);
#if H5_VERS_MAJOR > 1
    OK(H5Dread_chunk2(dataset, H5P_DEFAULT, chunk, &skipped, found, &(size_t){sizeof found}));
#else
    OK(H5Dread_chunk(dataset, H5P_DEFAULT, chunk, &skipped, found));
#endif
    CHECK(found[19] == 19 && (skipped == 1 || !ON_ESKER));
    OK(H5Dwrite(dataset, INT, WHOLE, numbers) | H5Dget_num_chunks(dataset, H5S_ALL, &size) | H5Dclose(dataset));
    CHECK(size == 4);
}

static htri_t takes_integers(hid_t list, hid_t type, hid_t space) {
    return H5Tget_class(type) == H5T_INTEGER;
}

static herr_t set_key(hid_t list, hid_t type, hid_t space) {
    return H5Pmodify_filter(list, FLIP, 0, 1, &(unsigned){H5Sget_simple_extent_npoints(space)});
}

/* Flips bits, and adds a byte. */
static size_t flip(unsigned flags, size_t count, const unsigned *key, size_t size, size_t *room, void **buffer) {
    size_t new_size = flags & H5Z_FLAG_REVERSE ? size - 1 : size + 1;
    unsigned char *bytes = *buffer = H5resize_memory(*buffer, *room = size + 1);
    for (size_t n = 0; n < size; n++) bytes[n] ^= *key;
    bytes[size] = 0;
    return new_size;
}

static void filters(void) {
    H5Z_class2_t class = {H5Z_CLASS_T_VERS, FLIP, 1, 1, "flip", takes_integers, set_key, flip};
    hid_t list = chunked(), space = H5Screate_simple(2, shape, NULL);
    CHECK(H5Zfilter_avail(FLIP) == 0 && H5Zfilter_avail(H5Z_FILTER_DEFLATE) > 0);
    OK(H5Pset_shuffle(list) | H5Pset_filter(list, FLIP, 0, 0, NULL) | H5Pset_fletcher32(list));
    FAILS(H5Dcreate2(file, "flipped", INT, space, H5P_DEFAULT, list, H5P_DEFAULT));
    OK(H5Zregister(&class));
    FAILS(H5Dcreate2(file, "flipped", H5T_NATIVE_FLOAT, space, H5P_DEFAULT, list, H5P_DEFAULT));
    hid_t dataset = make("flipped", list);
    OK(H5Dwrite(dataset, INT, WHOLE, numbers));
    FAILS(H5Zunregister(FLIP));
    OK(H5Dclose(dataset) | H5Zunregister(FLIP));

    dataset = H5Dopen2(file, "flipped", H5P_DEFAULT), list = H5Dget_create_plist(dataset);
    unsigned key;
    char name[16];
    CHECK(H5Pget_filter2(list, 1, NULL, &(size_t){1}, &key, sizeof name, name, NULL) == FLIP);
    CHECK(!ON_ESKER || !strcmp(name, "flip"));
    CHECK(key == 20 && H5Dget_storage_size(dataset) == sizeof numbers + 4 * 5);
    FAILS(H5Dread(dataset, INT, WHOLE, found));
    OK(H5Zregister(&class) | H5Dread(dataset, INT, WHOLE, found) | H5Dclose(dataset) | H5Pclose(list));
    CHECK(!memcmp(found, numbers, sizeof found));

    /* An optional filter that is missing is skipped. */
    list = chunked();
    OK(H5Pset_filter(list, FLIP + 1, H5Z_FLAG_OPTIONAL, 0, NULL));
    CHECK(H5Pall_filters_avail(list) == 0);
    dataset = make("unfiltered", list);
    OK(H5Dwrite(dataset, INT, WHOLE, numbers) | H5Dflush(dataset) | H5Dread(dataset, INT, WHOLE, found));
    CHECK(!memcmp(found, numbers, sizeof found) && H5Dget_storage_size(dataset) == sizeof numbers);
    OK(H5Dclose(dataset) | H5Sclose(space));
}

static void plugin_paths(void) {
    unsigned before, after;
    char folder[8];
    OK(H5PLsize(&before) | H5PLprepend("one") | H5PLinsert("two", 0) | H5PLreplace("three", 1) | H5PLremove(0) | H5PLsize(&after));
    CHECK(after == before + 1 && H5PLget(0, folder, sizeof folder) == 5 && !strcmp(folder, "three"));
    FAILS(H5PLremove(after));
}

static hsize_t virtual_rows(H5D_vds_view_t view, hsize_t gap) {
    hid_t access = H5Pcreate(H5P_DATASET_ACCESS);
    OK(H5Pset_virtual_view(access, view) | H5Pset_virtual_printf_gap(access, gap));
    hid_t dataset = H5Dopen2(file, "virtual", access), space = H5Dget_space(dataset);
    hsize_t rows[2];
    OK(H5Sget_simple_extent_dims(space, rows, NULL) | H5Sclose(space) | H5Dclose(dataset) | H5Pclose(access));
    return rows[0];
}

/* Two series of sources take turns. */
static void virtual_views(void) {
    const char *names[] = {"a0", "a1", "a3", "b0"};
    for (int n = 0; n < 4; n++) OK(H5Dclose(make(names[n], chunked())));
    hid_t list = H5Pcreate(H5P_DATASET_CREATE), source = H5Screate_simple(2, shape, NULL);
    hid_t space = H5Screate_simple(2, (hsize_t[]){0, COLUMNS}, (hsize_t[]){H5S_UNLIMITED, COLUMNS});
    for (int n = 0; n < 2; n++) {
        hsize_t start[] = {n * ROWS, 0}, stride[] = {2 * ROWS, 1}, count[] = {H5S_UNLIMITED, 1};
        OK(H5Sselect_hyperslab(space, H5S_SELECT_SET, start, stride, count, shape));
        OK(H5Pset_virtual(list, space, ".", n ? "b%b" : "a%b", source));
    }
    OK(H5Dclose(H5Dcreate2(file, "virtual", INT, space, H5P_DEFAULT, list, H5P_DEFAULT)));
    CHECK(virtual_rows(H5D_VDS_LAST_AVAILABLE, 1) == 7 * ROWS && virtual_rows(H5D_VDS_LAST_AVAILABLE, 0) == 3 * ROWS);
    OK(H5Dclose(make("a2", chunked())));
    CHECK(virtual_rows(H5D_VDS_FIRST_MISSING, 0) == 3 * ROWS && virtual_rows(H5D_VDS_LAST_AVAILABLE, 0) == 7 * ROWS);
    OK(H5Sclose(space) | H5Sclose(source) | H5Pclose(list));
}

int main(void) {
    for (int n = 0; n < ALL; n++) numbers[n] = n;
    OK(file = H5Fcreate("datasets.h5", H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT));
    hid_t external = H5Pcreate(H5P_DATASET_CREATE);
    OK(H5Pset_external(external, "first.bin", 4, 100) | H5Pset_external(external, "rest.bin", 0, H5F_UNLIMITED));
    selections(make("external", external));
    selections(make("contiguous", H5Pcreate(H5P_DATASET_CREATE)));
    selections(make("chunked", chunked()));
    transforms();
    bands();
    gaps();
    allocation();
    direct_chunks();
    filters();
    plugin_paths();
    virtual_views();
    OK(H5Fclose(file));
}
