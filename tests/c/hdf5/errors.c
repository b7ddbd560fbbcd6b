/* Error stacks: walking, printing, the automatic report, and a program's own classes. */

#include "check.h"

static herr_t keep(unsigned number, const H5E_error2_t *entry, void *last) {
    *(H5E_error2_t *)last = *entry;
    return 0;
}

static herr_t report(hid_t stack, void *calls) { return ++*(int *)calls, 0; }

int main(void) {
    H5E_error2_t entry;
    char text[2000] = "";
    int reports = 0;
    OK(H5Eset_auto2(H5E_DEFAULT, report, &reports));
    CHECK(H5Iinc_ref(12345) < 0 && reports == 1);
    OK(H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep, &entry));
    CHECK(entry.cls_id == H5E_ERR_CLS && entry.maj_num == H5E_ID && entry.min_num == H5E_CANTINC);
    CHECK(!strcmp(entry.func_name, "H5Iinc_ref") && !strcmp(entry.desc, "can't increment ID ref count"));
    OK(H5Ewalk2(H5E_DEFAULT, H5E_WALK_DOWNWARD, keep, &entry));
    CHECK(entry.min_num == H5E_BADID);
    CHECK(H5Iis_valid(0) == 0 && H5Eget_num(H5E_DEFAULT) == 0);

    H5E_type_t rank;
    CHECK(H5Eget_msg(H5E_ARGS, &rank, text, 8) == 28 && rank == H5E_MAJOR && !strcmp(text, "Invalid"));
    char *message = H5Eget_minor(H5E_NOTFOUND);
    CHECK(!strcmp(message, "Object not found"));
    H5free_memory(message);

    hid_t class = H5Eregister_class("Mine", "libmine", "1.0");
    hid_t major = H5Ecreate_msg(class, H5E_MAJOR, "Big"), minor = H5Ecreate_msg(class, H5E_MINOR, "Small");
    OK(H5Epush2(H5E_DEFAULT, "a.c", "inner", 7, class, major, minor, "%d of %s, %.1f", 3, "them", 0.5));
    OK(H5Epush2(H5E_DEFAULT, "a.c", "outer", 9, class, major, minor, "no"));
    hid_t saved = H5Eget_current_stack();
    CHECK(H5Eget_num(saved) == 2 && H5Eget_num(H5E_DEFAULT) == 0);
    FILE *stream = fmemopen(text, sizeof text, "w");
    OK(H5Eprint2(saved, stream));
    fclose(stream);
    CHECK(strstr(text, "Mine-DIAG: Error detected in libmine (1.0)") == text);
    CHECK(strstr(text, ":\n  #000: a.c line 9 in outer(): no\n    major: Big\n    minor: Small\n"
                       "  #001: a.c line 7 in inner(): 3 of them, 0.5\n"));
    OK(H5Epop(saved, 1));
    OK(H5Eset_current_stack(saved));
    CHECK(H5Eget_num(H5E_DEFAULT) == 1 && H5Iis_valid(saved) == 0);
    OK(H5Eunregister_class(class));
    CHECK(H5Iis_valid(major) == 0);

    if (ON_ESKER) {
        FAILS(H5Pset_fapl_family(H5Pcreate(H5P_FILE_ACCESS), 1024, H5P_DEFAULT));
        OK(H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep, &entry));
        CHECK(entry.min_num == H5E_UNSUPPORTED && strstr(entry.desc, "H5Pset_fapl_family"));
    }
    return 0;
}
