/* Groups, links, objects and attributes. */

#include "check.h"

#define D H5P_DEFAULT
#define ORDERED (H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED)

static hid_t file, deep;
static char text[256];

static void add(hid_t place, const char *name) { OK(H5Gclose(H5Gcreate2(place, name, deep, D, D))); }

static int is_named(hid_t id, const char *name) {
    *text = 0;
    return H5Iget_name(id, text, sizeof text) == (ssize_t)strlen(name) && !strcmp(text, name);
}

static herr_t note(const char *name) { return strcat(strcat(text, name), " "), 0; }
static herr_t note_link(hid_t id, const char *name, const H5L_info2_t *info, void *data) { return note(name); }
static herr_t note_object(hid_t id, const char *name, const H5O_info2_t *info, void *data) { return note(name); }
static herr_t note_attribute(hid_t id, const char *name, const H5A_info_t *info, void *data) { return note(name); }
static herr_t stop(hid_t id, const char *name, const H5L_info2_t *info, void *data) { return 7; }
static herr_t mark(hid_t id, const char *name, const H5L_info2_t *info, void *data) {
    return H5Oset_comment_by_name(id, name, name, D);
}

#define NOTES(call, expected) CHECK((*text = 0, call) == 0 && !strcmp(text, expected))

static void orders(void) {
    hid_t list = H5Pcreate(H5P_GROUP_CREATE);
    OK(H5Pset_link_creation_order(list, ORDERED) | H5Pset_link_phase_change(list, 3, 2));
    OK(H5Pset_attr_creation_order(list, H5P_CRT_ORDER_TRACKED) | H5Pset_est_link_info(list, 2, 5));
    hid_t group = H5Gcreate2(file, "ordered", D, list, D);
    OK(H5Pclose(list));
    add(group, "c"), add(group, "a"), add(group, "d"), add(group, "b");
    OK(H5Fflush(file, H5F_SCOPE_LOCAL));
    NOTES(H5Literate2(group, H5_INDEX_CRT_ORDER, H5_ITER_DEC, NULL, note_link, NULL), "b d a c ");
    hsize_t next = 1;
    CHECK(H5Literate2(group, H5_INDEX_NAME, H5_ITER_INC, &next, stop, NULL) == 7 && next == 2);
    NOTES(H5Literate2(group, H5_INDEX_NAME, H5_ITER_INC, &next, note_link, NULL), "c d ");
    FAILS(H5Literate2(group, H5_INDEX_NAME, H5_ITER_INC, &next, note_link, NULL));
    FAILS(H5Literate2(file, H5_INDEX_CRT_ORDER, H5_ITER_INC, NULL, note_link, NULL));
    OK(H5Literate2(group, H5_INDEX_NAME, H5_ITER_INC, NULL, mark, NULL));
    CHECK(H5Oget_comment_by_name(group, "d", text, sizeof text, D) == 1 && *text == 'd');

    /* A listing follows each kind of change. */
    OK(H5Ldelete_by_idx(group, ".", H5_INDEX_CRT_ORDER, H5_ITER_INC, 1, D));
    NOTES(H5Literate2(group, H5_INDEX_NAME, H5_ITER_INC, NULL, note_link, NULL), "b c d ");
    OK(H5Lmove(group, "c", group, "e", D, D));
    add(group, "a");
    NOTES(H5Literate2(group, H5_INDEX_CRT_ORDER, H5_ITER_INC, NULL, note_link, NULL), "d b e a ");
    CHECK(H5Lget_name_by_idx(group, ".", H5_INDEX_NAME, H5_ITER_DEC, 0, text, 9, D) == 1 && *text == 'e');
    OK(H5Gclose(group) | H5Ocopy(file, "ordered", file, "copy", D, D));

    unsigned values[6];
    list = H5Gget_create_plist(group = H5Gopen2(file, "copy", D));
    OK(H5Pget_link_creation_order(list, values) | H5Pget_attr_creation_order(list, values + 1));
    OK(H5Pget_link_phase_change(list, values + 2, values + 3) | H5Pget_est_link_info(list, values + 4, values + 5));
    CHECK(!memcmp(values, (unsigned[]){ORDERED, H5P_CRT_ORDER_TRACKED, 3, 2, 2, 5}, sizeof values));
    OK(H5Pclose(list) | H5Gclose(group));
}

static void paths(void) {
    add(file, "tree/a/b");
    hid_t tree = H5Gopen2(file, "tree", D), inner = H5Gopen2(tree, ".//a/b/", D);
    CHECK(is_named(inner, "/tree/a/b"));
    OK(H5Lcreate_hard(file, "tree", inner, "up", D, D) | H5Lcreate_soft("a//b/", tree, "soft", D, D));
    OK(H5Lcreate_soft("loop", tree, "loop", D, D) | H5Lcreate_soft("nowhere", tree, "dangling", D, D));
    FAILS(H5Oopen(tree, "loop", D));
    FAILS(H5Gcreate2(tree, "dangling", D, D, D));
    CHECK(H5Lexists(tree, "dangling", D) == 1 && H5Oexists_by_name(tree, "dangling", D) == 0);
    CHECK(H5Lget_val(tree, "soft", text, sizeof text, D) == 0 && !strcmp(text, "a/b"));
    NOTES(H5Lvisit2(tree, H5_INDEX_NAME, H5_ITER_INC, note_link, NULL), "a a/b a/b/up dangling loop soft ");
    NOTES(H5Ovisit3(tree, H5_INDEX_NAME, H5_ITER_INC, note_object, NULL, H5O_INFO_BASIC), ". a a/b ");

    H5O_info2_t info;
    OK(H5Oget_info3(tree, &info, H5O_INFO_ALL));
    hid_t again = H5Oopen_by_token(file, info.token), unnamed = H5Gcreate_anon(file, D, D);
    CHECK(info.rc == 2 && info.type == H5O_TYPE_GROUP && is_named(again, "/tree") && is_named(unnamed, ""));
    OK(H5Olink(unnamed, tree, "late", D, D) | H5Lmove(tree, "a", file, "moved", D, D));
    CHECK(is_named(unnamed, "/tree/late") && is_named(inner, "/moved/b"));
    OK(H5Ldelete(file, "moved/b", D));
    CHECK(is_named(inner, ""));
    OK(H5Oclose(again) | H5Oclose(unnamed) | H5Gclose(inner) | H5Gclose(tree));
}

static herr_t only_read(const char *a, const char *b, const char *c, const char *d, unsigned *flags, hid_t e, void *f) {
    return *flags = H5F_ACC_RDONLY, strcmp(c, "other.h5") ? -1 : 0;
}

static void external_links(void) {
    hid_t other = H5Fcreate("other.h5", H5F_ACC_TRUNC, D, D), list = H5Pcreate(H5P_GROUP_ACCESS);
    add(other, "target");
    OK(H5Fclose(other) | H5Lcreate_external("other.h5", "/target", file, "external", D, D));
    add(file, "external/new");
    OK(H5Pset_elink_cb(list, only_read, NULL));
    hid_t group = H5Gopen2(file, "external/new", list);
    CHECK(H5Fget_name(group, text, sizeof text) > 0 && strstr(text, "other.h5"));
    FAILS(H5Gcreate2(group, "refused", D, D, D));
    FAILS(H5Olink(group, file, "across", D, D));
    OK(H5Gclose(group) | H5Pclose(list));
    OK(H5Fclose(H5Fcreate("other.h5", H5F_ACC_TRUNC, D, D)));
    FAILS(H5Oopen(file, "external", D));
}

static void attributes(void) {
    hid_t space = H5Screate_simple(1, (hsize_t[]){2}, NULL), group = H5Gopen2(file, "ordered", D);
    hid_t first = H5Acreate2(group, "z", H5T_STD_I16BE, space, D, D), string = H5Tcopy(H5T_C_S1);
    FAILS(H5Acreate2(group, "z", H5T_NATIVE_INT, space, D, D));
    double values[2] = {1, 1};
    CHECK(H5Aread(first, H5T_NATIVE_DOUBLE, values) == 0 && values[0] == 0);
    OK(H5Tset_size(string, H5T_VARIABLE));
    hid_t second = H5Acreate2(group, "y", string, space, D, D), same = H5Aopen(group, "z", D);
    OK(H5Awrite(second, string, (const char *[]){"one", "two"}) | H5Awrite(first, H5T_NATIVE_INT, (int[]){3, -4}));
    CHECK(H5Aread(same, H5T_NATIVE_DOUBLE, values) == 0 && values[1] == -4);
    OK(H5Arename(group, "z", "x"));
    CHECK(H5Aget_name(same, sizeof text, text) == 1 && *text == 'x' && H5Aget_storage_size(same) == 4);
    NOTES(H5Aiterate2(group, H5_INDEX_CRT_ORDER, H5_ITER_DEC, NULL, note_attribute, NULL), "y x ");
    char *strings[2];
    CHECK(H5Aread(second, string, strings) == 0 && !strcmp(strings[1], "two"));
    OK(H5Treclaim(string, space, D, strings) | H5Aclose(first) | H5Aclose(second) | H5Aclose(same));
    OK(H5Adelete_by_idx(group, ".", H5_INDEX_NAME, H5_ITER_INC, 0, D));
    NOTES(H5Aiterate2(group, H5_INDEX_NAME, H5_ITER_INC, NULL, note_attribute, NULL), "y ");
    FAILS(H5Adelete(group, "x"));
    OK(H5Tclose(string) | H5Sclose(space) | H5Gclose(group));
}

int main(void) {
    file = H5Fcreate("links.h5", H5F_ACC_TRUNC, D, D), deep = H5Pcreate(H5P_LINK_CREATE);
    OK(H5Pset_create_intermediate_group(deep, 1));
    orders(), paths(), external_links(), attributes();
    CHECK(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_ALL) == 1);
    OK(H5Pclose(deep) | H5Fclose(file));
    return 0;
}
