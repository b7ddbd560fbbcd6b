/* References of the old and the revised kinds. */

#include "check.h"

static hid_t store(hid_t file, const char *name, hid_t type, hsize_t count, const void *values) {
    hid_t space = H5Screate_simple(1, &count, NULL);
    hid_t data = H5Dcreate2(file, name, type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    OK(H5Dwrite(data, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) | H5Sclose(space));
    return data;
}

static void load(hid_t file, const char *name, hid_t type, void *values) {
    hid_t data = H5Dopen2(file, name, H5P_DEFAULT);
    OK(H5Dread(data, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) | H5Dclose(data));
}

static void check_region(hid_t space) {
    hsize_t first, last;
    OK(H5Sget_select_bounds(space, &first, &last));
    CHECK(first == 1 && last == 5 && H5Sget_select_npoints(space) == 3 && H5Sget_simple_extent_npoints(space) == 6);
    OK(H5Sclose(space));
}

static void write_files(void) {
    hid_t file = H5Fcreate("targets.h5", H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
    hid_t other = H5Fcreate("pointers.h5", H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
    OK(H5Gclose(H5Gcreate2(file, "group", H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT)));
    hid_t data = store(file, "group/data", H5T_NATIVE_INT, 6, (int[]){0, 1, 2, 3, 4, 5}), space = H5Dget_space(data);
    OK(H5Aclose(H5Acreate2(data, "note", H5T_NATIVE_INT, space, H5P_DEFAULT, H5P_DEFAULT)));
    OK(H5Sselect_hyperslab(space, H5S_SELECT_SET, (hsize_t[]){1}, (hsize_t[]){2}, (hsize_t[]){3}, NULL));

    hobj_ref_t objects[2] = {0};
    hdset_reg_ref_t region;
    FAILS(H5Rcreate(objects, file, "missing", H5R_OBJECT, -1));
    OK(H5Rcreate(objects, file, "group", H5R_OBJECT, -1) | H5Rcreate(&region, file, "group/data", H5R_DATASET_REGION, space));
    OK(H5Dclose(store(file, "objects", H5T_STD_REF_OBJ, 2, objects)) | H5Dclose(store(file, "region", H5T_STD_REF_DSETREG, 1, &region)));

    H5R_ref_t revised[4] = {0};
    OK(H5Rcreate_object(file, "group", H5P_DEFAULT, revised) | H5Rcreate_region(data, ".", space, H5P_DEFAULT, revised + 1));
    OK(H5Rcreate_attr(file, "group/data", "note", H5P_DEFAULT, revised + 2));
    OK(H5Dclose(store(file, "revised", H5T_STD_REF, 4, revised)) | H5Dclose(store(other, "revised", H5T_STD_REF, 4, revised)));
    for (int n = 0; n < 3; n++) OK(H5Rdestroy(revised + n));
    OK(H5Sclose(space) | H5Dclose(data) | H5Fclose(file) | H5Fclose(other));
}

static void old_kinds(void) {
    hid_t file = H5Fopen("targets.h5", H5F_ACC_RDONLY, H5P_DEFAULT);
    hobj_ref_t objects[2];
    hdset_reg_ref_t region;
    H5O_type_t kind;
    char name[32];
    load(file, "objects", H5T_STD_REF_OBJ, objects);
    load(file, "region", H5T_STD_REF_DSETREG, &region);
    OK(H5Rget_obj_type2(file, H5R_OBJECT, objects, &kind) | H5Gclose(H5Rdereference2(file, H5P_DEFAULT, H5R_OBJECT, objects)));
    CHECK(kind == H5O_TYPE_GROUP && H5Rget_name(file, H5R_DATASET_REGION, &region, name, sizeof name) == 11);
    CHECK(strcmp(name, "/group/data") == 0);
    FAILS(H5Rdereference2(file, H5P_DEFAULT, H5R_OBJECT, objects + 1));
    check_region(H5Rget_region(file, H5R_DATASET_REGION, &region));

    H5R_ref_t revised;
    load(file, "region", H5T_STD_REF, &revised);
    CHECK(H5Rget_type(&revised) == H5R_DATASET_REGION2);
    check_region(H5Ropen_region(&revised, H5P_DEFAULT, H5P_DEFAULT));
    OK(H5Rdestroy(&revised) | H5Fclose(file));
}

static void revised_kinds(const char *path) {
    hid_t file = H5Fopen(path, H5F_ACC_RDONLY, H5P_DEFAULT), space = H5Screate_simple(1, (hsize_t[]){3}, NULL);
    H5R_ref_t revised[4], copy;
    H5O_type_t kind;
    char name[32];
    load(file, "revised", H5T_STD_REF, revised);
    /* The references keep the file open. */
    OK(H5Fclose(file));
    CHECK(H5Rget_type(revised) == H5R_OBJECT2 && H5Rget_type(revised + 1) == H5R_DATASET_REGION2 && H5Rget_type(revised + 2) == H5R_ATTR);
    OK(H5Gclose(H5Ropen_object(revised, H5P_DEFAULT, H5P_DEFAULT)) | H5Aclose(H5Ropen_attr(revised + 2, H5P_DEFAULT, H5P_DEFAULT)));
    check_region(H5Ropen_region(revised + 1, H5P_DEFAULT, H5P_DEFAULT));
    OK(H5Rget_obj_type3(revised + 2, H5P_DEFAULT, &kind));
    CHECK(kind == H5O_TYPE_DATASET && H5Rget_attr_name(revised + 2, name, sizeof name) == 4 && strcmp(name, "note") == 0);
    CHECK(H5Rget_obj_name(revised, H5P_DEFAULT, name, sizeof name) == 6 && strcmp(name, "/group") == 0);
    CHECK(H5Rget_file_name(revised, name, sizeof name) == 10 && strcmp(name, "targets.h5") == 0);
    FAILS(H5Ropen_object(revised + 3, H5P_DEFAULT, H5P_DEFAULT));
    memset(&copy, 0x55, sizeof copy);
    FAILS(H5Rget_obj_type3(&copy, H5P_DEFAULT, &kind));
    OK(H5Rcopy(revised + 2, &copy));
    CHECK(H5Requal(revised, revised) == 1 && H5Requal(revised, &copy) == 0);
    OK(H5Rdestroy(&copy) | H5Treclaim(H5T_STD_REF, space, H5P_DEFAULT, revised) | H5Sclose(space));
    CHECK(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_FILE) == 0);
}

int main(void) {
    write_files();
    old_kinds();
    revised_kinds("targets.h5");
    revised_kinds("pointers.h5");
    /* Nothing holds it any longer. */
    OK(H5Fclose(H5Fcreate("targets.h5", H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT)));
    return 0;
}
