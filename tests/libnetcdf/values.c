/* Every conversion between numbers at the edges of their ranges, and strided and mapped access.
 * The arguments are the kind of file, and perhaps the first type to store. */

#include <math.h>

#include "check.h"

static const double EDGES[] = {
    0,      1.9,    -1,           127,          128,           -128,         -129, 255,   256,  32767, 32768,
    -32769, 65535,  65536,        2147483520.0, 2147483648.0,  -2147483648., 4e9,  5e9,   -5e9, 9e18,  -9e18,
    1e19,   3.4e38, 1.0 / 1024.0, -0.5,         -2147483904.0, 1e300,        NAN,  INFINITY,
};

static int ncid, kind;

static void print(int status, const void *value, size_t size) {
    printf(" %d:", status);
    for (size_t at = 0; at < size; at++)
        printf("%02x", ((const unsigned char *)value)[at]);
}

/* C leaves the cast of a real that is out of range undefined, so only netCDF-4's status is compared then. */
static size_t defined(int status, int from_real, size_t size) {
    return status == NC_ERANGE && from_real && (kind == 3 || kind == 4) ? 0 : size;
}

#define CONVERT(suffix, type, least, most)                                                            \
    for (int at = 0; at < COUNT(EDGES); at++) {                                                       \
        size_t index = at;                                                                            \
        char stored[8];                                                                               \
        int real = (type)0.5 != 0, fits = EDGES[at] >= least && EDGES[at] <= most;                    \
        type value = 0;                                                                               \
        printf("\n%d " #suffix " %g", xtype, EDGES[at]);                                              \
        if (fits || (real && !isfinite(EDGES[at]) && xtype == NC_FLOAT)) {                            \
            value = (type)EDGES[at];                                                                  \
            int status = nc_put_var1_##suffix(ncid, target, &index, &value);                          \
            OK(nc_get_var1(ncid, target, &index, stored));                                            \
            print(status, stored, defined(status, real, nctypelen(xtype)));                           \
            status = nc_put_att_##suffix(ncid, target, "a", xtype, 1, &value);                        \
            OK(nc_get_att(ncid, target, "a", stored));                                                \
            print(status, stored, defined(status, real, nctypelen(xtype)));                           \
            type back = 0;                                                                            \
            status = status ? 0 : nc_get_att_##suffix(ncid, target, "a", &back);                      \
            print(status, &back, status ? 0 : sizeof back);                                           \
        }                                                                                             \
        if (real || !isnan(EDGES[at])) {                                                              \
            int status = nc_get_var1_##suffix(ncid, source, &index, &value);                          \
            print(status, &value, defined(status, xtype == NC_FLOAT || xtype == NC_DOUBLE, sizeof value)); \
        }                                                                                             \
    }

static void conversions(nc_type xtype, int axis) {
    int source, target;
    char name[16];
    OK(nc_redef(ncid));
    sprintf(name, "source%d", xtype);
    OK(nc_def_var(ncid, name, xtype, 1, &axis, &source));
    sprintf(name, "target%d", xtype);
    OK(nc_def_var(ncid, name, xtype, 1, &axis, &target));
    OK(nc_def_var_fill(ncid, target, 0, "*fill..."));
    OK(nc_put_att(ncid, target, "a", xtype, 1, EDGES));
    OK(nc_enddef(ncid));
    for (size_t at = 0; at < (size_t)COUNT(EDGES); at++) {
        int integer = xtype != NC_FLOAT && xtype != NC_DOUBLE;
        if ((integer && isnan(EDGES[at])) || nc_put_var1_double(ncid, source, &at, &EDGES[at]))
            OK(nc_put_var1_double(ncid, source, &at, EDGES));
    }
    CONVERT(schar, signed char, NC_MIN_BYTE, NC_MAX_BYTE)
    CONVERT(uchar, unsigned char, 0, NC_MAX_UBYTE)
    CONVERT(short, short, NC_MIN_SHORT, NC_MAX_SHORT)
    CONVERT(ushort, unsigned short, 0, NC_MAX_USHORT)
    CONVERT(int, int, NC_MIN_INT, NC_MAX_INT)
    CONVERT(uint, unsigned, 0, NC_MAX_UINT)
    CONVERT(long, long, -9.2e18, 9.2e18)
    CONVERT(longlong, long long, -9.2e18, 9.2e18)
    CONVERT(ulonglong, unsigned long long, 0, 1.8e19)
    CONVERT(float, float, NC_MIN_FLOAT, NC_MAX_FLOAT)
    CONVERT(double, double, NC_MIN_DOUBLE, NC_MAX_DOUBLE)
}

static void show_cube(const char *label, int status, double *values) {
    printf("\n%s %d", label, status);
    for (int at = 0; at < 60; values[at++] = 0)
        printf(" %g", values[at]);
}

static void slabs(void) {
    int axes[3], cube;
    double counting[60], out[60] = {0};
    for (int at = 0; at < 60; at++)
        counting[at] = at;
    OK(nc_redef(ncid));
    OK(nc_def_dim(ncid, "t", NC_UNLIMITED, axes));
    OK(nc_def_dim(ncid, "y", 4, axes + 1));
    OK(nc_def_dim(ncid, "x", 5, axes + 2));
    OK(nc_def_var(ncid, "cube", NC_SHORT, 3, axes, &cube));
    OK(nc_enddef(ncid));
    OK(nc_put_vars_double(ncid, cube, SIZES(0, 1, 0), SIZES(2, 2, 3), STEPS(2, 2, 2), counting));
    show_cube("strided", nc_get_var_double(ncid, cube, out), out);
    OK(nc_put_varm_double(ncid, cube, SIZES(0, 0, 0), SIZES(3, 4, 5), NULL, STEPS(1, 3, 12), counting));
    show_cube("transposed", nc_get_vara_double(ncid, cube, SIZES(0, 0, 0), NULL, out), out);
    size_t *start = SIZES(1, 0, 1), *count = SIZES(2, 2, 2);
    show_cube("spread", nc_get_varm_double(ncid, cube, start, count, STEPS(1, 3, 2), STEPS(2, 20, 5), out), out);
    show_cube("reversed", nc_get_varm_double(ncid, cube, start, count, NULL, STEPS(-4, -2, -1), out + 7), out);
    show_cube("no map", nc_get_varm_double(ncid, cube, start, count, STEPS(1, 2, 3), NULL, out), out);
    show_cube("empty", nc_get_varm_double(ncid, cube, start, SIZES(2, 0, 2), NULL, STEPS(1, 1, 1), out), out);
}

/* A few neighbours at a time, up to each edge and past it, in records that exist and that do not. */
static void rows(void) {
    int cube;
    double out[60] = {0};
    OK(nc_inq_varid(ncid, "cube", &cube));
    for (size_t at = 0; at < 24; at++) {
        size_t *start = SIZES(at / 3, at % 5, at % 7), *count = SIZES(1, 1, 1 + at % 4);
        ptrdiff_t *steps = STEPS(1, 1, 1 + (at % 6 == 0));
        if (start[1] == 4 || start[2] == 5)
            continue; /* netCDF-C's two formats disagree on a start just past the end. */
        show_cube("row", nc_get_vara_double(ncid, cube, start, count, out), out);
        SHOW(nc_put_vars_int(ncid, cube, start, count, steps, INTS(at, 1, -2, 3)));
        show_cube("row", nc_get_vars_double(ncid, cube, start, count, steps, out), out);
    }
    for (size_t record = 0; !nc_get_vara_double(ncid, cube, SIZES(record, 0, 0), SIZES(1, 4, 5), out); record++)
        show_cube("record", 0, out);
}

int main(int argc, char **argv) {
    int axis;
    kind = atoi(argv[1]);
    OK(nc_create("values.nc", MODES[kind], &ncid));
    OK(nc_def_dim(ncid, "edge", COUNT(EDGES), &axis));
    OK(nc_enddef(ncid));
    nc_type last = kind == NC_FORMAT_NETCDF4 || kind == NC_FORMAT_CDF5 ? NC_UINT64 : NC_DOUBLE;
    for (nc_type xtype = argc > 2 ? atoi(argv[2]) : NC_BYTE; xtype <= last; xtype++)
        if (xtype != NC_CHAR)
            conversions(xtype, axis);
    slabs();
    rows();
    OK(nc_close(ncid));
    return 0;
}
