/* Building datatypes, asking about them, and committing them. */

#include "check.h"

static hid_t string_type(size_t size) {
    hid_t type = H5Tcopy(H5T_C_S1);
    OK(H5Tset_size(type, size));
    return type;
}

static int holds(char *text, const char *wanted) {
    int same = strcmp(text, wanted) == 0;
    OK(H5free_memory(text));
    return same;
}

static void numbers(void) {
    FAILS(H5Tclose(H5T_NATIVE_INT));
    FAILS(H5Tset_size(H5T_NATIVE_INT, 2));
    CHECK(H5Tget_size(H5T_NATIVE_LDOUBLE) == sizeof(long double) && H5Tget_order(H5T_VAX_F32) == H5T_ORDER_VAX);
    CHECK(H5Tequal(H5T_NATIVE_LONG, H5T_NATIVE_LLONG) == 1 && H5Tequal(H5T_STD_I32BE, H5T_STD_I32LE) == 0);

    hid_t type = H5Tcopy(H5T_STD_I32BE);
    OK(H5Tset_precision(type, 12));
    OK(H5Tset_offset(type, 25));
    CHECK(H5Tget_size(type) == 5);
    OK(H5Tset_size(type, 2));
    CHECK(H5Tget_offset(type) == 4 && H5Tget_precision(type) == 12);
    OK(H5Tset_sign(type, H5T_SGN_NONE));
    if (ON_ESKER) FAILS(H5Tset_pad(type, H5T_PAD_ONE, H5T_PAD_ZERO));
    hid_t native = H5Tget_native_type(type, H5T_DIR_DEFAULT);
    CHECK(H5Tequal(native, H5T_NATIVE_USHORT) == 1);
    FAILS(H5Tset_order(type, H5T_ORDER_NONE));
    FAILS(H5Tget_cset(type));
    OK(H5Tclose(native) | H5Tclose(type));

    type = H5Tcopy(H5T_IEEE_F32LE);
    FAILS(H5Tset_size(type, 2));
    FAILS(H5Tset_fields(type, 15, 10, 6, 0, 10));
    OK(H5Tset_fields(type, 15, 10, 5, 0, 10) | H5Tset_size(type, 2) | H5Tset_ebias(type, 15));
    CHECK(H5Tequal(type, H5T_IEEE_F16LE) == 1 && H5Tget_norm(type) == H5T_NORM_IMPLIED);
    OK(H5Tlock(type));
    FAILS(H5Tset_ebias(type, 1));
    FAILS(H5Tclose(type));
}

static void strings(void) {
    hid_t type = string_type(H5T_VARIABLE), other = string_type(H5T_VARIABLE);
    OK(H5Tset_cset(other, H5T_CSET_UTF8));
    CHECK(H5Tget_size(type) == sizeof(char *) && H5Tget_class(type) == H5T_STRING && H5Tis_variable_str(type) == 1);
    CHECK(H5Tequal(type, other) == 1 && H5Tget_cset(other) == H5T_CSET_UTF8);
    CHECK(H5Tdetect_class(type, H5T_VLEN) == 0 && H5Tget_strpad(H5T_FORTRAN_S1) == H5T_STR_SPACEPAD);
    OK(H5Tclose(type) | H5Tclose(other));

    type = H5Tcreate(H5T_OPAQUE, 3);
    OK(H5Tset_tag(type, "raw"));
    CHECK(holds(H5Tget_tag(type), "raw") && H5Tget_order(type) == H5T_ORDER_NONE);
    OK(H5Tclose(type));
}

static void enums(void) {
    hid_t type = H5Tenum_create(H5T_STD_U16BE);
    unsigned char red[] = {0, 1}, green[] = {1, 0}, value[2];
    char name[8];
    OK(H5Tenum_insert(type, "red", red) | H5Tenum_insert(type, "green", green));
    FAILS(H5Tenum_insert(type, "blue", red));
    FAILS(H5Tset_order(type, H5T_ORDER_LE));
    OK(H5Tenum_nameof(type, green, name, sizeof name) | H5Tenum_valueof(type, "red", value));
    CHECK(strcmp(name, "green") == 0 && value[1] == 1);
    FAILS(H5Tenum_nameof(type, green, name, 5));
    hid_t native = H5Tget_native_type(type, H5T_DIR_ASCEND);
    unsigned short number;
    OK(H5Tget_member_value(native, H5Tget_member_index(native, "green"), &number));
    CHECK(number == 256);
    OK(H5Tclose(native) | H5Tclose(type));
}

struct record {
    char flag;
    char *name;
    short grid[2][3];
    hvl_t list;
    double weight;
};

static hid_t packed_record(void) {
    hsize_t shape[] = {2, 3};
    hid_t name = string_type(H5T_VARIABLE), grid = H5Tarray_create2(H5T_STD_I16BE, 2, shape);
    hid_t list = H5Tvlen_create(H5T_STD_I32LE), type = H5Tcreate(H5T_COMPOUND, 100);
    OK(H5Tinsert(type, "weight", 80, H5T_IEEE_F64LE) | H5Tinsert(type, "flag", 1, H5T_STD_I8LE));
    OK(H5Tinsert(type, "name", 3, name) | H5Tinsert(type, "grid", 20, grid) | H5Tinsert(type, "list", 40, list));
    FAILS(H5Tinsert(type, "flag", 90, H5T_STD_I8LE));
    FAILS(H5Tinsert(type, "inside", 22, H5T_STD_I8LE));
    FAILS(H5Tinsert(type, "beyond", 99, H5T_STD_I16LE));
    FAILS(H5Tset_size(type, 87));
    OK(H5Tpack(type) | H5Tclose(name) | H5Tclose(grid) | H5Tclose(list));
    return type;
}

static void compounds(void) {
    hid_t type = packed_record(), native = H5Tget_native_type(type, H5T_DIR_DEFAULT);
    CHECK(H5Tget_size(type) == 45 && H5Tget_nmembers(type) == 5 && H5Tget_order(type) == H5T_ORDER_MIXED);
    CHECK(holds(H5Tget_member_name(type, 4), "weight") && H5Tget_member_class(type, 2) == H5T_ARRAY);
    CHECK(H5Tget_size(native) == sizeof(struct record));
    CHECK(H5Tget_member_offset(native, 3) == offsetof(struct record, list));

    size_t size = 0;
    OK(H5Tencode(type, NULL, &size));
    unsigned char *bytes = malloc(size);
    OK(H5Tencode(type, bytes, &size));
#if H5_VERS_MAJOR > 1
    FAILS(H5Tdecode2(bytes, size / 2));
    hid_t decoded = H5Tdecode2(bytes, size);
#else
    hid_t decoded = H5Tdecode(bytes);
#endif
    CHECK(H5Tequal(decoded, type) == 1);
    free(bytes);
    OK(H5Tclose(decoded) | H5Tclose(native) | H5Tclose(type));
}

static void committed(void) {
    hid_t file = H5Fcreate("types.h5", H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT), type = packed_record();
    hid_t space = H5Screate(H5S_SCALAR), empty = H5Tcreate(H5T_COMPOUND, 4), unnamed = H5Tcopy(H5T_STD_U8LE);
    FAILS(H5Tcommit2(file, "int", H5T_NATIVE_INT, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
    FAILS(H5Tcommit2(file, "empty", empty, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
    OK(H5Tcommit2(file, "record", type, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
    FAILS(H5Tcommit2(file, "again", type, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
    FAILS(H5Tset_order(type, H5T_ORDER_LE));
    OK(H5Tcommit_anon(file, unnamed, H5P_DEFAULT, H5P_DEFAULT) | H5Olink(unnamed, file, "byte", H5P_DEFAULT, H5P_DEFAULT));
    OK(H5Aclose(H5Acreate2(type, "note", unnamed, space, H5P_DEFAULT, H5P_DEFAULT)));
    OK(H5Dclose(H5Dcreate2(file, "data", type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT)));
    OK(H5Tflush(type) | H5Tclose(type) | H5Tclose(unnamed) | H5Tclose(empty) | H5Sclose(space) | H5Fclose(file));

    file = H5Fopen("types.h5", H5F_ACC_RDONLY, H5P_DEFAULT);
    FAILS(H5Topen2(file, "data", H5P_DEFAULT));
    hid_t data = H5Dopen2(file, "data", H5P_DEFAULT), used = H5Dget_type(data), copy = H5Tcopy(data);
    hid_t opened = H5Topen2(file, "record", H5P_DEFAULT);
    type = packed_record();
    CHECK(H5Tcommitted(used) == 1 && H5Tcommitted(copy) == 0 && H5Aexists(opened, "note") == 1);
    CHECK(H5Tequal(opened, type) == 1 && H5Tequal(used, type) == 1 && H5Tequal(copy, type) == 1);
    OK(H5Tclose(type) | H5Tclose(opened) | H5Tclose(copy) | H5Tclose(used) | H5Dclose(data) | H5Fclose(file));
}

int main(void) {
    numbers();
    strings();
    enums();
    compounds();
    committed();
    return 0;
}
