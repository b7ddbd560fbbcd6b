/* Property lists: classes, defaults, checks, and a program's own properties. */

#include "check.h"

static int live;

static herr_t born(const char *name, size_t size, void *value) { return ++live, 0; }
static herr_t gone(const char *name, size_t size, void *value) { return --live, 0; }
static herr_t twice(hid_t list, const char *name, size_t size, void *value) { return *(int *)value *= 2, 0; }

int main(void) {
    hid_t creation = H5Pcreate(H5P_FILE_CREATE), access = H5Pcreate(H5P_FILE_ACCESS);
    hid_t class = H5Pget_class(creation), copy = H5Pcopy(creation);
    char *name = H5Pget_class_name(class), text[4];
    CHECK(!strcmp(name, "file create") && H5Pequal(class, H5P_FILE_CREATE) > 0);
    H5free_memory(name);
    OK(H5Pclose_class(class));
    CHECK(H5Pisa_class(creation, H5P_OBJECT_CREATE) > 0 && H5Pisa_class(access, H5P_OBJECT_CREATE) == 0);
    CHECK(H5Pequal(creation, copy) > 0 && H5Pset_userblock(copy, 1024) == 0 && H5Pequal(creation, copy) == 0);
    hsize_t size;
    CHECK(H5Pget_userblock(creation, &size) == 0 && size == 0);
    FAILS(H5Pset_userblock(creation, 1000));
    FAILS(H5Pset_userblock(access, 1024));
    FAILS(H5Pset_userblock(H5P_DEFAULT, 1024));
    FAILS(H5Pset_link_creation_order(creation, H5P_CRT_ORDER_INDEXED));

    H5F_libver_t low, high;
    OK(H5Pget_libver_bounds(access, &low, &high));
    CHECK(low == (H5_VERS_MAJOR > 1 ? H5F_LIBVER_V18 : H5F_LIBVER_EARLIEST) && high == H5F_LIBVER_LATEST);
    FAILS(H5Pset_libver_bounds(access, H5F_LIBVER_LATEST, H5F_LIBVER_V18));
    H5AC_cache_config_t cache = {.version = H5AC__CURR_CACHE_CONFIG_VERSION};
    OK(H5Pget_mdc_config(access, &cache));
    CHECK(cache.max_size == 32 << 20 && cache.epochs_before_eviction == 3 && cache.dirty_bytes_threshold == 256 << 10);
    OK(H5Pset_mdc_config(access, &cache));

    hid_t reading = H5Pcreate(H5P_DATASET_ACCESS);
    size_t slots, bytes;
    OK(H5Pset_chunk_cache(reading, 7, H5D_CHUNK_CACHE_NBYTES_DEFAULT, H5D_CHUNK_CACHE_W0_DEFAULT));
    OK(H5Pget_chunk_cache(reading, &slots, &bytes, NULL));
    CHECK(slots == 7 && bytes == (H5_VERS_MAJOR > 1 ? 8 : 1) << 20);
    OK(H5Pset_elink_prefix(reading, "folder"));
    CHECK(H5Pget_elink_prefix(reading, text, sizeof text) == 6 && !strcmp(text, "fol"));
#if H5_VERS_MAJOR > 1
    bool tree;
    CHECK(H5Pget_virtual_spatial_tree(reading, &tree) == 0 && tree);
#endif

    int value = 5;
    hid_t mine = H5Pcreate_class(H5P_LINK_ACCESS, "mine", NULL, NULL, NULL, NULL, NULL, NULL);
    OK(H5Pregister2(mine, "n", sizeof value, &value, born, twice, NULL, NULL, born, NULL, gone));
    FAILS(H5Pregister2(mine, "n", sizeof value, &value, NULL, NULL, NULL, NULL, NULL, NULL, NULL));
    hid_t one = H5Pcreate(mine);
    OK(H5Pset_nlinks(one, 3));
    OK(H5Pset(one, "n", &value));
    hid_t other = H5Pcopy(one);
    CHECK(live == 2 && H5Pget(other, "n", &value) == 0 && value == 10 && H5Pequal(one, other) > 0);
    CHECK(H5Pexist(one, "n") > 0 && H5Pexist(one, "m") == 0);
    FAILS(H5Pget(one, "m", &value));
    CHECK(H5Pclose(one) == 0 && H5Pclose(other) == 0 && live == 0);
    return 0;
}
