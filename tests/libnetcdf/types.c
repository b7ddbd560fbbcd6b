/* User-defined types, strings and groups: written, read back, described, and copied to another file. */

#include "check.h"

typedef struct {
    char mark;
    char *names[2];
    short sky;
    nc_vlen_t depths;
    double at[2][3];
} Station;

static void print_station(const Station *station) {
    printf("%c %s %s %d %g", station->mark, station->names[0], station->names[1], station->sky, station->at[1][2]);
    for (size_t at = 0; at < station->depths.len; at++)
        printf(" %g", ((float *)station->depths.p)[at]);
    puts("");
}

static void describe(int ncid, nc_type xtype) {
    char name[NC_MAX_NAME + 1];
    size_t size, count, offset;
    int base, class, rank, shape[2] = {0};
    OK(nc_inq_user_type(ncid, xtype, name, &size, &base, &count, &class));
    printf("type %d %s size %zu base %d class %d\n", xtype, name, size, base, class);
    for (int at = 0; at < (int)count; at++) {
        short value = 0;
        if (class == NC_ENUM)
            OK(nc_inq_enum_member(ncid, xtype, at, name, &value)), offset = rank = 0;
        else
            OK(nc_inq_compound_field(ncid, xtype, at, name, &offset, &base, &rank, shape));
        printf("  %s %d %zu %d %d %d\n", name, value, offset, base, rank, shape[0]);
    }
}

/* The definitions are interleaved, so each type has its id before any is complete. */
static void define_types(int ncid, nc_type *station, nc_type *track) {
    nc_type sky, depths, blob;
    OK(nc_def_enum(ncid, NC_SHORT, "sky", &sky));
    OK(nc_def_vlen(ncid, "depths", NC_FLOAT, &depths));
    OK(nc_def_compound(ncid, sizeof(Station), "station", station));
    OK(nc_def_opaque(ncid, 3, "blob", &blob));
    OK(nc_insert_compound(ncid, *station, "mark", offsetof(Station, mark), NC_CHAR));
    OK(nc_insert_enum(ncid, sky, "clear", &(short){-1}));
    describe(ncid, sky);
    OK(nc_insert_enum(ncid, sky, "stratus", &(short){300}));
    OK(nc_insert_array_compound(ncid, *station, "names", offsetof(Station, names), NC_STRING, 1, INTS(2)));
    OK(nc_insert_compound(ncid, *station, "sky", offsetof(Station, sky), sky));
    OK(nc_insert_compound(ncid, *station, "depths", offsetof(Station, depths), depths));
    OK(nc_insert_array_compound(ncid, *station, "at", offsetof(Station, at), NC_DOUBLE, 2, INTS(2, 3)));
    OK(nc_def_vlen(ncid, "track", *station, track));
    SHOW(nc_def_var(ncid, "sky", NC_INT, 0, NULL, NULL));
    SHOW(nc_insert_enum(ncid, blob, "no", &(short){1}));
}

static void write_file(void) {
    int ncid, inner, deep, row, varid;
    nc_type station, track;
    float depths[] = {1.5, 2.5, 4};
    Station stations[2];
    memset(stations, 0, sizeof stations);
    stations[0] = (Station){'a', {"Tromsø", ""}, -1, {3, depths}, {{0}, {0, 0, 6}}};
    stations[1] = (Station){'b', {"two", "words"}, 300, {0, NULL}, {{0}, {0, 0, 7}}};
    OK(nc_create("types.nc", NC_NETCDF4, &ncid));
    define_types(ncid, &station, &track);
    OK(nc_def_grp(ncid, "inner", &inner));
    OK(nc_def_grp(ncid, "last", NULL));
    OK(nc_def_grp(inner, "deep", &deep));
    printf("groups %d %d\n", inner - ncid, deep - ncid);
    OK(nc_def_dim(ncid, "row", NC_UNLIMITED, &row));
    OK(nc_def_var(deep, "stations", station, 1, &row, &varid));
    OK(nc_put_att(deep, varid, "first", station, 1, stations));
    OK(nc_put_vara(deep, varid, SIZES(0), SIZES(2), stations));
    SHOW(nc_insert_compound(ncid, station, "late", 1, NC_CHAR));
    SHOW(nc_get_varm(deep, varid, SIZES(0), SIZES(1), NULL, NULL, stations));
    IS(nc_def_var(ncid, "track", NC_INT, 0, NULL, NULL), NC_ENAMEINUSE);
    OK(nc_def_var(ncid, "route", track, 0, NULL, &varid));
    OK(nc_put_var(ncid, varid, &(nc_vlen_t){2, stations}));
    OK(nc_def_var(ncid, "words", NC_STRING, 1, &row, &varid));
    OK(nc_def_var_fill(ncid, varid, 0, (char *[]){"none"}));
    OK(nc_put_vara_string(ncid, varid, SIZES(1), SIZES(1), (const char *[]){"é"}));
    OK(nc_put_att_string(ncid, varid, "list", 3, (const char *[]){"one", "", NULL}));
    OK(nc_def_var(ncid, "numbers", NC_USHORT, 1, &row, &varid));
    OK(nc_put_var_int(ncid, varid, INTS(5, 6)));
    OK(nc_close(ncid));
}

static void read_file(int ncid) {
    int deep, varid, ids[8], count;
    char name[NC_MAX_NAME + 1], *words[3];
    Station stations[2], *copies;
    nc_vlen_t route;
    nc_type station, track;
    OK(nc_inq_grp_full_ncid(ncid, "/inner/deep", &deep));
    OK(nc_inq_grpname_full(deep, NULL, name));
    OK(nc_inq_dimids(deep, &count, ids, 1));
    printf("%s %d %d\n", name, deep - ncid, count);
    OK(nc_inq_typeids(ncid, &count, ids));
    for (int at = 0; at < count; at++)
        describe(deep, ids[at]);
    OK(nc_inq_typeid(deep, "station", &station));
    OK(nc_inq_enum_ident(ncid, ids[0], 300, name));
    puts(name);
    SHOW(nc_inq_enum_ident(ncid, ids[0], 5, name));
    SHOW(nc_inq_enum(ncid, station, NULL, NULL, NULL, NULL));
    SHOW(nc_inq_compound_fieldindex(ncid, station, "absent", NULL));
    SHOW(nc_inq_compound_fieldname(ncid, station, 9, name));
    SHOW(nc_close(deep));

    OK(nc_get_var(deep, 0, stations));
    OK(nc_copy_data_all(ncid, station, stations, 2, (void **)&copies));
    OK(nc_reclaim_data(ncid, station, stations, 2));
    print_station(copies), print_station(copies + 1);
    OK(nc_reclaim_data_all(ncid, station, copies, 2));
    OK(nc_get_att(deep, 0, "first", stations));
    print_station(stations);
    OK(nc_reclaim_data(ncid, station, stations, 1));
    OK(nc_inq_vartype(ncid, 0, &track));
    OK(nc_get_var(ncid, 0, &route));
    print_station((Station *)route.p + route.len - 1);
    OK(nc_reclaim_data(ncid, track, &route, 1));

    OK(nc_inq_varid(ncid, "words", &varid));
    OK(nc_get_var_string(ncid, varid, words));
    OK(nc_inq_var_fill(ncid, varid, NULL, words + 2));
    printf("%s %s %s\n", words[0], words[1], words[2]);
    OK(nc_free_string(3, words));
    OK(nc_get_att_string(ncid, varid, "list", words));
    printf("%s '%s' %d\n", words[0], words[1], words[2] == NULL);
    OK(nc_free_string(3, words));
    SHOW(nc_get_var_int(ncid, varid, ids));
}

static void copy(int from) {
    int to, deep, equal, numbers[2];
    nc_type station, track;
    OK(nc_inq_grp_full_ncid(from, "/inner/deep", &deep));
    OK(nc_create("copy.nc", NC_NETCDF4, &to));
    SHOW(nc_copy_att(deep, 0, "first", to, NC_GLOBAL));
    OK(nc_def_opaque(to, 1, "shifts_the_ids", NULL));
    define_types(to, &station, &track);
    SHOW(nc_copy_var(from, 2, to));
    OK(nc_def_dim(to, "row", NC_UNLIMITED, NULL));
    OK(nc_copy_var(from, 2, to));
    OK(nc_get_var_int(to, 0, numbers));
    OK(nc_copy_att(from, 1, "list", to, 0));
    OK(nc_inq_type_equal(from, station - 1, to, station, &equal));
    printf("%d %d equal %d\n", numbers[0], numbers[1], equal);
    OK(nc_close(to));
}

int main(void) {
    int ncid;
    write_file();
    OK(nc_open("types.nc", NC_NOWRITE, &ncid));
    read_file(ncid);
    copy(ncid);
    OK(nc_close(ncid));
    return 0;
}
