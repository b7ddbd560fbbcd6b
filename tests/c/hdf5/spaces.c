/* Dataspaces and selections, against a map of the selected elements. */

#include "check.h"

enum { ROWS = 9, COLUMNS = 12, ALL = ROWS * COLUMNS };

static const hsize_t shape[] = {ROWS, COLUMNS};

static herr_t mark(void *element, hid_t type, unsigned rank, const hsize_t *point, void *count) {
    CHECK(rank == 2 && *(int *)element == (int)(point[0] * COLUMNS + point[1]));
    *(int *)element = -1;
    return ++*(int *)count, 0;
}

/* Every way to list the selection gives the marked elements. */
static void agrees(hid_t space, const char *wanted) {
    int count = 0, visited = 0, numbers[ALL], packed[ALL], filled[ALL] = {0}, one = 1;
    for (int n = 0; n < ALL; n++) count += wanted[n], numbers[n] = n;
    CHECK(H5Sget_select_npoints(space) == count && H5Sselect_valid(space) > 0);
    OK(H5Dgather(space, numbers, H5T_NATIVE_INT, sizeof packed, packed, NULL, NULL));
    OK(H5Dfill(&one, H5T_NATIVE_INT, filled, H5T_NATIVE_INT, space));
    OK(H5Diterate(numbers, H5T_NATIVE_INT, space, mark, &visited));
    CHECK(visited == count);
    for (int n = 0, next = 0; n < ALL; n++) {
        CHECK(filled[n] == wanted[n] && (numbers[n] < 0) == wanted[n]);
        CHECK(!wanted[n] || packed[next++] == n);
    }
    hid_t iterator = H5Ssel_iter_create(space, 4, 0);
    hsize_t offsets[3];
    size_t runs, elements, lengths[3];
    for (int left = count, next = 0; left > 0; left -= elements) {
        OK(H5Ssel_iter_get_seq_list(iterator, 3, 5, &runs, &elements, offsets, lengths));
        CHECK(runs <= 3 && elements > 0 && elements <= 5);
        for (size_t run = 0; run < runs; run++)
            for (size_t at = 0; at < lengths[run]; at += 4) CHECK((int)(offsets[run] + at) == 4 * packed[next++]);
    }
    OK(H5Ssel_iter_close(iterator));
    if (H5Sget_select_type(space) != H5S_SEL_HYPERSLABS) return;
    hsize_t blocks[ALL][4], listed = H5Sget_select_hyper_nblocks(space);
    OK(H5Sget_select_hyper_blocklist(space, 0, listed, *blocks));
    while (listed--)
        for (hsize_t row = blocks[listed][0]; row <= blocks[listed][2]; row++)
            for (hsize_t at = blocks[listed][1]; at <= blocks[listed][3]; at++, count--) CHECK(wanted[row * COLUMNS + at]);
    CHECK(count == 0);
}

static void combined_hyperslabs(void) {
    srand(1);
    for (int trial = 0; trial < 60; trial++) {
        hid_t space = H5Screate_simple(2, shape, NULL);
        char wanted[ALL] = {0};
        for (int step = 0; step < 4; step++) {
            hsize_t start[2], stride[2], count[2], block[2];
            for (int axis = 0; axis < 2; axis++) {
                start[axis] = rand() % 3, block[axis] = 1 + rand() % 2, stride[axis] = block[axis] + rand() % 3;
                count[axis] = 1 + rand() % ((shape[axis] - start[axis]) / stride[axis]);
            }
            H5S_seloper_t operator = step == 0 ? H5S_SELECT_SET : trial < 10 ? H5S_SELECT_OR : 1 + rand() % 5;
            OK(H5Sselect_hyperslab(space, operator, start, stride, count, block));
            for (int n = 0; n < ALL; n++) {
                int has = 1, had = wanted[n];
                for (int axis = 0; axis < 2; axis++) {
                    hsize_t past = (axis ? n % COLUMNS : n / COLUMNS) - start[axis];
                    has &= past / stride[axis] < count[axis] && past % stride[axis] < block[axis];
                }
                wanted[n] = (int[]){has, had | has, had & has, had ^ has, had & !has, has & !had}[operator];
            }
        }
        agrees(space, wanted);
        size_t size = 0;
        OK(H5Sencode2(space, NULL, &size, H5P_DEFAULT));
        void *bytes = malloc(size);
        OK(H5Sencode2(space, bytes, &size, H5P_DEFAULT));
        hid_t decoded = H5Sdecode(bytes);
        CHECK(H5Sextent_equal(space, decoded) > 0);
        agrees(decoded, wanted);
        free(bytes);
        OK(H5Sclose(decoded) | H5Sclose(space));
    }
}

static void extents(void) {
    hid_t space = H5Screate(H5S_SIMPLE), scalar = H5Screate(H5S_SCALAR), null = H5Screate(H5S_NULL);
    hsize_t found[2], most[2];
    CHECK(H5Sget_simple_extent_type(space) == H5S_SIMPLE && H5Sget_simple_extent_npoints(space) == 0);
    CHECK(H5Sget_select_npoints(scalar) == 1 && H5Sget_select_npoints(null) == 0);
    OK(H5Sset_extent_simple(space, 2, shape, (hsize_t[]){H5S_UNLIMITED, COLUMNS}));
    CHECK(H5Sget_simple_extent_dims(space, found, most) == 2 && found[0] == ROWS && most[0] == H5S_UNLIMITED);
    OK(H5Sextent_copy(null, space));
    CHECK(H5Sget_select_npoints(null) == ALL);
    OK(H5Sset_extent_none(null));
    CHECK(H5Sget_simple_extent_type(null) == H5S_NULL);
    FAILS(H5Screate_simple(2, shape, (hsize_t[]){1, 1}));
    FAILS(H5Screate_simple(33, shape, NULL));
    FAILS(H5Sselect_hyperslab(scalar, H5S_SELECT_SET, shape, NULL, shape, NULL));
    FAILS(H5Sselect_hyperslab(space, H5S_SELECT_SET, shape, (hsize_t[]){1, 1}, shape, shape));
    FAILS(H5Sdecode("not a dataspace, and long enough"));
    OK(H5Sclose(space) | H5Sclose(scalar) | H5Sclose(null));
}

static void points_and_offsets(void) {
    hid_t space = H5Screate_simple(2, shape, NULL);
    hsize_t points[3][2], first[2], last[2];
    OK(H5Sselect_elements(space, H5S_SELECT_SET, 1, (hsize_t[]){5, 5}));
    OK(H5Sselect_elements(space, H5S_SELECT_APPEND, 1, (hsize_t[]){2, 7}));
    OK(H5Sselect_elements(space, H5S_SELECT_PREPEND, 1, (hsize_t[]){8, 1}));
    OK(H5Sget_select_elem_pointlist(space, 0, 3, *points));
    CHECK(H5Sget_select_elem_npoints(space) == 3 && points[0][0] == 8 && points[2][1] == 7);
    FAILS(H5Sselect_hyperslab(space, H5S_SELECT_OR, shape, NULL, shape, NULL));
    OK(H5Soffset_simple(space, (hssize_t[]){-2, 3}) | H5Sget_select_bounds(space, first, last));
    CHECK(first[0] == 0 && first[1] == 4 && last[0] == 6 && last[1] == 10 && H5Sselect_valid(space) > 0);
    OK(H5Soffset_simple(space, (hssize_t[]){2, 0}));
    CHECK(H5Sselect_valid(space) == 0);
    OK(H5Sclose(space));
}

static void comparisons(void) {
    hid_t space = H5Screate_simple(2, shape, NULL), line = H5Screate_simple(1, (hsize_t[]){40}, NULL), part = H5Scopy(space);
    hsize_t start[2], stride[2], count[2], block[2];
    OK(H5Sselect_hyperslab(space, H5S_SELECT_SET, (hsize_t[]){4, 2}, NULL, (hsize_t[]){1, 6}, NULL));
    OK(H5Sselect_hyperslab(line, H5S_SELECT_SET, (hsize_t[]){20}, NULL, (hsize_t[]){6}, NULL));
    CHECK(H5Sselect_shape_same(space, line) > 0 && H5Sget_select_hyper_nblocks(space) == 6);
    OK(H5Sget_regular_hyperslab(space, start, stride, count, block));
    CHECK(start[1] == 2 && count[1] * block[1] == 6);
    OK(H5Sselect_hyperslab(space, H5S_SELECT_SET, (hsize_t[]){4, 2}, NULL, (hsize_t[]){2, 3}, NULL));
    CHECK(H5Sselect_shape_same(space, line) == 0);
    CHECK(H5Sselect_intersect_block(space, (hsize_t[]){5, 4}, (hsize_t[]){8, 8}) > 0);
    CHECK(H5Sselect_intersect_block(space, (hsize_t[]){0, 5}, (hsize_t[]){8, 8}) == 0);
    OK(H5Sselect_hyperslab(part, H5S_SELECT_SET, (hsize_t[]){5, 3}, NULL, (hsize_t[]){3, 5}, NULL));
    hid_t projected = H5Sselect_project_intersection(space, line, part);
    OK(H5Sget_select_bounds(projected, start, block));
    CHECK(H5Sget_select_npoints(projected) == 2 && start[0] == 24 && block[0] == 25);
    OK(H5Smodify_select(part, H5S_SELECT_AND, space) | H5Sselect_adjust(part, (hssize_t[]){5, 1}));
    OK(H5Sget_select_bounds(part, start, block));
    CHECK(start[0] == 0 && start[1] == 2 && block[1] == 3);
    OK(H5Sselect_hyperslab(line, H5S_SELECT_SET, (hsize_t[]){1}, (hsize_t[]){4}, (hsize_t[]){H5S_UNLIMITED}, NULL));
    CHECK(H5Sget_select_npoints(line) == (hssize_t)H5S_UNLIMITED);
    OK(H5Sselect_hyperslab(line, H5S_SELECT_AND, (hsize_t[]){0}, NULL, (hsize_t[]){12}, NULL));
    CHECK(H5Sget_select_npoints(line) == 3);
    OK(H5Sclose(space) | H5Sclose(line) | H5Sclose(part) | H5Sclose(projected));
}

int main(void) {
    extents();
    combined_hyperslabs();
    points_and_offsets();
    comparisons();
}
