/* Encoded property lists. Each is left in a file, which a later run in the same folder decodes, on either library. */

#include "check.h"

static void same_after_decoding(const void *bytes, hid_t list) {
    hid_t decoded = H5Pdecode(bytes);
    CHECK(decoded >= 0 && H5Pequal(decoded, list) > 0);
    OK(H5Pclose(decoded));
}

static void check(hid_t list) {
    static int number;
    char name[32], bytes[8192];
    snprintf(name, sizeof name, "%d.list", number++);
    FILE *file = fopen(name, "rb");
    if (file) {
        CHECK(fread(bytes, 1, sizeof bytes, file) > 0 && fclose(file) == 0);
        same_after_decoding(bytes, list);
    }
    size_t size = 0;
    CHECK(H5Pencode2(list, NULL, &size, H5P_DEFAULT) == 0 && size < sizeof bytes);
    char *encoded = malloc(size);
    OK(H5Pencode2(list, encoded, &size, H5P_DEFAULT));
    same_after_decoding(encoded, list);
    CHECK((file = fopen(name, "wb")) && fwrite(encoded, 1, size, file) == size && fclose(file) == 0);
    free(encoded);
}

static void datasets(void) {
    hid_t list = H5Pcreate(H5P_DATASET_CREATE);
    OK(H5Pset_chunk(list, 2, (hsize_t[]){3, 70000}));
    OK(H5Pset_shuffle(list));
    OK(H5Pset_deflate(list, 7));
    OK(H5Pset_filter(list, 40000, H5Z_FLAG_MANDATORY, 5, (unsigned[]){1, 2, 3, 4, 1u << 31}));
    OK(H5Pset_fill_value(list, H5T_NATIVE_DOUBLE, &(double){2.5}));
    OK(H5Pset_attr_creation_order(list, H5P_CRT_ORDER_TRACKED));
    check(list);
    OK(H5Pset_alloc_time(list, H5D_ALLOC_TIME_EARLY));
    OK(H5Pset_fill_time(list, H5D_FILL_TIME_NEVER));
    OK(H5Pset_fill_value(list, H5T_NATIVE_DOUBLE, NULL));
    check(list);

    list = H5Pcreate(H5P_DATASET_CREATE);
    OK(H5Pset_external(list, "first", 0, 300));
    OK(H5Pset_external(list, "second", 1 << 20, H5F_UNLIMITED));
    OK(H5Pset_obj_track_times(list, false));
    check(list);

    list = H5Pcreate(H5P_DATASET_CREATE);
    hid_t whole = H5Screate_simple(1, (hsize_t[]){20}, NULL), part = H5Screate_simple(1, (hsize_t[]){5}, NULL);
    OK(H5Pset_layout(list, H5D_VIRTUAL));
    for (hsize_t start = 0; start < 10; start += 5) {
        OK(H5Sselect_hyperslab(whole, H5S_SELECT_SET, &start, NULL, (hsize_t[]){1}, (hsize_t[]){5}));
        OK(H5Pset_virtual(list, whole, start ? "b.h5" : "a.h5", "x", part));
    }
    check(list);

    list = H5Pcreate(H5P_DATASET_XFER);
    OK(H5Pset_data_transform(list, "2*x+1"));
    OK(H5Pset_btree_ratios(list, 0.2, 0.6, 0.7));
    OK(H5Pset_buffer(list, 4096, NULL, NULL));
    OK(H5Pset_edc_check(list, H5Z_DISABLE_EDC));
    check(list);
}

static void files(void) {
    hid_t list = H5Pcreate(H5P_FILE_CREATE);
    OK(H5Pset_userblock(list, 1024));
    OK(H5Pset_sym_k(list, 9, 10));
    OK(H5Pset_istore_k(list, 11));
    OK(H5Pset_shared_mesg_nindexes(list, 2));
    OK(H5Pset_shared_mesg_index(list, 1, H5O_SHMESG_ATTR_FLAG, 40));
    OK(H5Pset_file_space_strategy(list, H5F_FSPACE_STRATEGY_PAGE, true, 3));
    OK(H5Pset_link_creation_order(list, H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED));
    check(list);

    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5AC_cache_config_t cache = {.version = H5AC__CURR_CACHE_CONFIG_VERSION};
    OK(H5Pget_mdc_config(access, &cache));
    cache.max_size *= 2, cache.decrement = 0.5;
    OK(H5Pset_mdc_config(access, &cache));
    OK(H5Pset_alignment(access, 100, 4096));
    OK(H5Pset_cache(access, 0, 13, 1 << 30, 0.5));
    OK(H5Pset_libver_bounds(access, H5F_LIBVER_V110, H5F_LIBVER_V112));
    OK(H5Pset_fclose_degree(access, H5F_CLOSE_STRONG));
    check(access);

    list = H5Pcreate(H5P_DATASET_ACCESS);
    OK(H5Pset_chunk_cache(list, 0, H5D_CHUNK_CACHE_NBYTES_DEFAULT, 0.25));
    OK(H5Pset_efile_prefix(list, "raw"));
    OK(H5Pset_virtual_view(list, H5D_VDS_FIRST_MISSING));
    OK(H5Pset_elink_prefix(list, "linked"));
    OK(H5Pset_elink_fapl(list, access));
    check(list);

    list = H5Pcreate(H5P_OBJECT_COPY);
    OK(H5Pset_copy_object(list, H5O_COPY_SHALLOW_HIERARCHY_FLAG));
    OK(H5Padd_merge_committed_dtype_path(list, "/one"));
    OK(H5Padd_merge_committed_dtype_path(list, "/two"));
    check(list);

    list = H5Pcreate(H5P_LINK_CREATE);
    OK(H5Pset_create_intermediate_group(list, 1));
    OK(H5Pset_char_encoding(list, H5T_CSET_UTF8));
    check(list);
}

int main(void) {
    hid_t classes[] = {H5P_OBJECT_CREATE, H5P_FILE_CREATE,     H5P_FILE_ACCESS,      H5P_DATASET_CREATE,
                       H5P_DATASET_XFER,  H5P_DATASET_ACCESS,  H5P_FILE_MOUNT,       H5P_GROUP_CREATE,
                       H5P_GROUP_ACCESS,  H5P_DATATYPE_CREATE, H5P_ATTRIBUTE_CREATE, H5P_OBJECT_COPY,
                       H5P_LINK_CREATE,   H5P_LINK_ACCESS,     H5P_MAP_ACCESS};
    for (size_t n = 0; n < sizeof classes / sizeof *classes; n++) check(H5Pcreate(classes[n]));
    datasets();
    files();
    FAILS(H5Pdecode(NULL));
    FAILS(H5Pdecode("\1\5"));
    FAILS(H5Pdecode("\0\77"));
    FAILS(H5Pdecode("\0\5no such property\0"));
    if (ON_ESKER) FAILS(H5Pdecode("\0\4libver_low_bound\0\77"));
    return 0;
}
