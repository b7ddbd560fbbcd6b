/* Each call, right and wrong, in each mode of the kinds of file that the arguments name. */

#include "check.h"

enum { CREATING, DATA, REDEFINING, READING };
enum { TIME, X, IDLE };
enum { GRID, SCALAR, LABEL, SPARE };

static int ncid, mode, n[4];
static size_t len[4];
static char text[NC_MAX_NAME + 1];

/* Prints the status and what the call gave. In data mode, nc_enddef then tells whether the call left it. */
static void report(const char *call, int status) {
    printf("%s -> %d", call, status);
    if (status == NC_NOERR)
        printf(" [%d %d %d %d] [%zu %zu] %s", n[0], n[1], n[2], n[3], len[0], len[1], text);
    printf(" %d\n", mode == DATA ? nc_enddef(ncid) : 0);
    memset(n, 0, sizeof n), memset(len, 0, sizeof len), memset(text, 0, sizeof text);
}

#define TRY(call) report(#call, call)

static void definitions(void) {
    char too_long[NC_MAX_NAME + 2] = "";
    memset(too_long, 'a', NC_MAX_NAME + 1);
    TRY(nc_rename_var(ncid, SCALAR, "a_longer_name"));
    TRY(nc_rename_var(ncid, LABEL, "tag"));
    TRY(nc_rename_var(ncid, SCALAR, "grid"));
    TRY(nc_rename_var(ncid, 99, "none"));
    TRY(nc_def_dim(ncid, "new", 3, n));
    TRY(nc_def_dim(ncid, "x", 3, n));
    TRY(nc_def_dim(ncid, "a/b", 3, n));
    TRY(nc_def_dim(ncid, too_long, 3, n));
    if (mode != DATA)
        TRY(nc_def_dim(ncid, "second", NC_UNLIMITED, n));
    TRY(nc_def_var(ncid, "e\xcc\x81", NC_FLOAT, 1, INTS(X), n));
    TRY(nc_def_var(ncid, "grid", NC_INT, 0, NULL, n));
    TRY(nc_def_var(ncid, "", NC_INT, 0, NULL, n));
    TRY(nc_def_var(ncid, "bad", NC_NAT, 0, NULL, n));
    TRY(nc_def_var(ncid, "bad", 99, 0, NULL, n));
    TRY(nc_def_var(ncid, "bad", NC_INT, 1, INTS(99), n));
    TRY(nc_def_var(ncid, "bad", NC_INT, -1, INTS(X), n));
    TRY(nc_def_var(ncid, "wide", NC_UINT64, 0, NULL, n));
    TRY(nc_def_var(ncid, "words", NC_STRING, 0, NULL, n));
    TRY(nc_def_var(ncid, "late", NC_INT, 2, INTS(X, TIME), n));
    TRY(nc_def_grp(ncid, "child", NULL));
    TRY(nc_rename_grp(ncid, "root"));
    TRY(nc_def_opaque(ncid, 3, "blob", n));
    TRY(nc_def_opaque(ncid, 3, "grid", n));
    TRY(nc_rename_dim(ncid, IDLE, "longer"));
    TRY(nc_rename_dim(ncid, IDLE, "i"));
    TRY(nc_rename_dim(ncid, 99, "u"));
    TRY(nc_set_fill(ncid, NC_NOFILL, n));
    TRY(nc_set_fill(ncid, NC_FILL, n));
    TRY(nc_set_fill(ncid, 7, n));
}

static void settings(void) {
    TRY(nc_def_var_chunking(ncid, SPARE, NC_CHUNKED, SIZES(9)));
    TRY(nc_def_var_chunking(ncid, GRID, NC_CONTIGUOUS, NULL));
    TRY(nc_def_var_chunking(ncid, SCALAR, NC_CHUNKED, NULL));
    TRY(nc_def_var_chunking(ncid, SPARE, NC_COMPACT, NULL));
    TRY(nc_def_var_chunking(ncid, GRID, NC_CHUNKED, SIZES(5, 2)));
    TRY(nc_def_var_deflate(ncid, SPARE, 0, 1, 10));
    TRY(nc_def_var_deflate(ncid, SCALAR, 0, 1, 1));
    TRY(nc_def_var_deflate(ncid, SPARE, 1, 1, 3));
    TRY(nc_def_var_deflate(ncid, 99, 1, 1, 3));
    TRY(nc_def_var_fletcher32(ncid, SPARE, 1));
    TRY(nc_def_var_szip(ncid, SPARE, NC_SZIP_NN, 2));
    TRY(nc_def_var_zstandard(ncid, GRID, 3));
    TRY(nc_def_var_bzip2(ncid, GRID, 0));
    TRY(nc_def_var_filter(ncid, GRID, 54321, 0, NULL));
    TRY(nc_def_var_endian(ncid, GRID, NC_ENDIAN_BIG));
    TRY(nc_def_var_endian(ncid, LABEL, NC_ENDIAN_BIG));
    TRY(nc_def_var_quantize(ncid, GRID, NC_QUANTIZE_BITGROOM, 3));
    TRY(nc_def_var_quantize(ncid, SPARE, NC_QUANTIZE_BITGROOM, 7));
    TRY(nc_def_var_quantize(ncid, SPARE, NC_QUANTIZE_BITROUND, 9));
    TRY(nc_def_var_fill(ncid, GRID, 0, INTS(-5)));
    TRY(nc_def_var_fill(ncid, SPARE, 1, NULL));
    TRY(nc_def_var_fill(ncid, NC_GLOBAL, 0, NULL));
    TRY(nc_set_var_chunk_cache(ncid, GRID, 1000, 7, 0.5));
    TRY(nc_set_var_chunk_cache(ncid, GRID, 1000, 7, 2));
    TRY(nc_get_var_chunk_cache(ncid, GRID, len, len + 1, NULL));
    for (int varid = GRID; varid <= SPARE; varid += SPARE) {
        TRY(nc_inq_var_chunking(ncid, varid, n, len));
        TRY(nc_inq_var_deflate(ncid, varid, n, n + 1, n + 2));
        TRY(nc_inq_var_fletcher32(ncid, varid, n));
        TRY(nc_inq_var_szip(ncid, varid, n, n + 1));
        TRY(nc_inq_var_zstandard(ncid, varid, n, n + 1));
        TRY(nc_inq_var_filter_ids(ncid, varid, len, (unsigned *)n));
        TRY(nc_inq_var_filter_info(ncid, varid, 1, len, (unsigned *)n));
        TRY(nc_inq_var_endian(ncid, varid, n));
        TRY(nc_inq_var_quantize(ncid, varid, n, n + 1));
        TRY(nc_inq_var_fill(ncid, varid, n, n + 1));
    }
}

static void attributes(void) {
    TRY(nc_put_att_text(ncid, GRID, "units", 2, "km"));
    TRY(nc_put_att_text(ncid, GRID, "units", 4, "feet"));
    TRY(nc_put_att_text(ncid, GRID, "units", 9, "kilometre"));
    TRY(nc_put_att_int(ncid, NC_GLOBAL, "fresh", NC_SHORT, 2, INTS(1, 70000)));
    TRY(nc_put_att_int(ncid, NC_GLOBAL, "empty", NC_INT, 0, NULL));
    TRY(nc_put_att_int(ncid, 99, "fresh", NC_INT, 1, n));
    TRY(nc_put_att_int(ncid, SCALAR, "_FillValue", NC_INT, 1, INTS(4)));
    if (mode != DATA) {
        TRY(nc_put_att_int(ncid, GRID, "bad", NC_CHAR, 1, n));
        TRY(nc_put_att_int(ncid, GRID, "bad", NC_NAT, 1, n));
        TRY(nc_put_att_int(ncid, GRID, "bad", NC_INT, 1, NULL));
        TRY(nc_put_att_int(ncid, GRID, "wide", NC_INT64, 1, n));
    }
    TRY(nc_put_att_text(ncid, NC_GLOBAL, "_NCProperties", 1, "x"));
    TRY(nc_get_att_text(ncid, GRID, "units", text));
    TRY(nc_get_att_int(ncid, GRID, "units", n));
    TRY(nc_get_att_text(ncid, GRID, "range", text));
    TRY(nc_get_att_int(ncid, GRID, "range", n));
    TRY(nc_get_att_int(ncid, NC_GLOBAL, "fresh", n));
    TRY(nc_inq_att(ncid, NC_GLOBAL, "_IsNetcdf4", n, len));
    TRY(nc_inq_attid(ncid, NC_GLOBAL, "_IsNetcdf4", n));
    TRY(nc_inq_att(ncid, GRID, "range", n, len));
    TRY(nc_inq_att(ncid, GRID, "absent", n, len));
    TRY(nc_inq_attid(ncid, GRID, "range", n));
    TRY(nc_inq_attname(ncid, GRID, 1, text));
    TRY(nc_inq_attname(ncid, GRID, -1, text));
    TRY(nc_rename_att(ncid, GRID, "range", "span"));
    TRY(nc_rename_att(ncid, GRID, "units", "units_and_more"));
    TRY(nc_rename_att(ncid, GRID, "absent", "other"));
    TRY(nc_copy_att(ncid, GRID, "span", ncid, SPARE));
    TRY(nc_del_att(ncid, GRID, "span"));
    TRY(nc_del_att(ncid, GRID, "absent"));
}

static void inquiries(void) {
    TRY(nc_inq(ncid, n, n + 1, n + 2, n + 3));
    TRY(nc_inq(ncid + 0x10000, n, NULL, NULL, NULL));
    TRY(nc_inq(ncid + 99, n, NULL, NULL, NULL));
    TRY(nc_inq_format(ncid, n));
    TRY(nc_inq_format_extended(ncid, n, n + 1));
    TRY(nc_inq_path(ncid, len, text));
    TRY(nc_inq_dim(ncid, TIME, text, len));
    TRY(nc_inq_dim(ncid, -1, text, len));
    TRY(nc_inq_dimid(ncid, "absent", n));
    TRY(nc_inq_dimid(ncid, "/child/x", n));
    TRY(nc_inq_unlimdims(ncid, n, n + 1));
    TRY(nc_inq_varid(ncid, "\xc3\xa9", n));
    TRY(nc_inq_varid(ncid, "spare", n));
    TRY(nc_inq_var(ncid, GRID, text, n, n + 1, n + 2, NULL));
    TRY(nc_inq_var(ncid, -7, text, n, NULL, NULL, NULL));
    TRY(nc_inq_varnatts(ncid, NC_GLOBAL, n));
    TRY(nc_inq_grps(ncid, n, NULL));
    TRY(nc_inq_grp_parent(ncid, n));
    TRY(nc_inq_grpname_full(ncid, len, text));
    TRY(nc_inq_grp_ncid(ncid, "child", n));
    TRY(nc_inq_grp_full_ncid(ncid, "/", n));
    TRY(nc_inq_type(ncid, NC_STRING, text, len));
    TRY(nc_inq_type(ncid, NC_FIRSTUSERTYPEID, text, len));
    TRY(nc_inq_typeid(ncid, "blob", n));
    TRY(nc_inq_user_type(ncid, NC_INT, text, len, NULL, NULL, n));
    TRY(nc_inq_filter_avail(ncid, H5Z_FILTER_DEFLATE));
}

static void values(void) {
    int room[64] = {1, 2, 3, 4, 5, 6, 7, 8};
    TRY(nc_put_vara_int(ncid, GRID, SIZES(1, 0), SIZES(2, 4), room));
    TRY(nc_put_vara_int(ncid, GRID, SIZES(0, 5), SIZES(1, 0), room));
    TRY(nc_put_vara_int(ncid, GRID, SIZES(0, 4), SIZES(1, 0), room));
    TRY(nc_put_vara_int(ncid, GRID, SIZES(0, 4), SIZES(1, 1), room));
    TRY(nc_put_vara_int(ncid, GRID, SIZES(0, 2), SIZES(1, 3), room));
    TRY(nc_put_vara_int(ncid, 99, SIZES(0, 0), SIZES(1, 1), room));
    TRY(nc_put_var_int(ncid, LABEL, room));
    TRY(nc_put_var1_int(ncid, SCALAR, NULL, room));
    TRY(nc_get_var1_int(ncid, SCALAR, NULL, n));
    TRY(nc_get_var_text(ncid, SCALAR, text));
    TRY(nc_get_vara_int(ncid, GRID, SIZES(1, 1), SIZES(2, 2), n));
    TRY(nc_get_vara_int(ncid, GRID, SIZES(0, 0), SIZES(9, 1), room));
    TRY(nc_get_var1_int(ncid, GRID, SIZES(9, 0), n));
    if (mode == DATA || mode == READING) {
        TRY(nc_get_vars_int(ncid, GRID, SIZES(0, 0), SIZES(1, 2), STEPS(1, 3), n));
        TRY(nc_get_vara_int(ncid, GRID, NULL, SIZES(1, 1), n));
        TRY(nc_get_vars_int(ncid, GRID, SIZES(0, 0), SIZES(1, 2), STEPS(1, 4), n));
        TRY(nc_get_vars_int(ncid, GRID, SIZES(0, 0), SIZES(1, 2), STEPS(1, 0), n));
        TRY(nc_get_vars_int(ncid, GRID, SIZES(0, 0), SIZES(1, 2), STEPS(-1, 1), n));
    }
    TRY(nc_sync(ncid));
    TRY(nc_redef(ncid));
    TRY(nc_enddef(ncid));
}

static void enter(int kind) {
    OK(nc_create("rules.nc", MODES[kind], &ncid));
    OK(nc_def_dim(ncid, "time", NC_UNLIMITED, NULL));
    OK(nc_def_dim(ncid, "x", 4, NULL));
    OK(nc_def_dim(ncid, "idle", 1, NULL));
    OK(nc_def_var(ncid, "grid", NC_INT, 2, INTS(TIME, X), NULL));
    OK(nc_def_var(ncid, "scalar", NC_INT, 0, NULL, NULL));
    OK(nc_def_var(ncid, "label", NC_CHAR, 1, INTS(X), NULL));
    OK(nc_def_var(ncid, "spare", NC_FLOAT, 1, INTS(X), NULL));
    OK(nc_put_att_text(ncid, GRID, "units", 3, "m/s"));
    OK(nc_put_att_int(ncid, GRID, "range", NC_DOUBLE, 2, INTS(-1, 1)));
    if (mode == CREATING)
        return;
    OK(nc_enddef(ncid));
    OK(nc_put_vara_int(ncid, GRID, SIZES(0, 0), SIZES(3, 2), INTS(11, 12, 13, 14, 15, 16)));
    OK(nc_close(ncid));
    OK(nc_open("rules.nc", mode == READING ? NC_NOWRITE : NC_WRITE, &ncid));
    if (mode == REDEFINING)
        OK(nc_redef(ncid));
}

static void opening(int kind) {
    SHOW(nc_open("absent.nc", NC_NOWRITE, n));
    SHOW(nc_open(NULL, NC_NOWRITE, n));
    SHOW(nc_open("/dev/null", NC_NOWRITE, n));
    SHOW(nc_create("absent/file.nc", MODES[kind], n));
    SHOW(nc_create("rules.nc", MODES[kind] | NC_NOCLOBBER, n));
    SHOW(nc_create("new.nc", NC_NETCDF4 | NC_64BIT_OFFSET, n));
    SHOW(nc_create("new.nc", MODES[kind] | NC_DISKLESS | NC_INMEMORY, n));
    SHOW(nc_close(ncid));
    OK(nc_set_default_format(kind, n));
    OK(nc_create("new.nc", NC_CLOBBER, &ncid));
    OK(nc_set_default_format(n[0], NULL));
    TRY(nc_inq_format(ncid, n));
    OK(nc_abort(ncid));
    SHOW(nc_open("new.nc", NC_NOWRITE, n));
    for (mode = DATA; mode <= REDEFINING; mode++) {
        enter(kind);
        nc_def_dim(ncid, mode == DATA ? "x" : "dropped", 1, NULL);
        OK(nc_abort(ncid));
        OK(nc_open("rules.nc", NC_NOWRITE, &ncid));
        TRY(nc_inq(ncid, n, n + 1, n + 2, n + 3));
        OK(nc_close(ncid));
    }
    SHOW(nc_delete("rules.nc"));
    SHOW(nc_delete("rules.nc"));
}

int main(int argc, char **argv) {
    void (*parts[])(void) = {settings, definitions, attributes, inquiries, values};
    for (int at = 1; at < argc; at++) {
        for (mode = CREATING; mode <= READING; mode++) {
            printf("== kind %s, mode %d\n", argv[at], mode);
            enter(atoi(argv[at]));
            for (int part = 0; part < COUNT(parts); part++)
                parts[part]();
            OK(nc_close(ncid));
        }
        opening(atoi(argv[at]));
    }
    for (int status = -150; status < 4; status++)
        puts(nc_strerror(status));
    return 0;
}
