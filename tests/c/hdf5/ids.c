/* Ids, their counts, a program's own kinds, and the library's start and end. */

#include "check.h"
#include <pthread.h>

static int freed, closed;

static herr_t release(void *object, void **request) { return ++freed, 0; }
static int is(void *object, hid_t id, void *key) { return object == key; }
static herr_t count(hid_t id, void *total) { return ++*(int *)total, 0; }
static void at_close(void *data) { closed++; }

static void *churn(void *unused) {
    hid_t lists[200];
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < 200; i++) {
            OK(lists[i] = H5Pcreate(H5P_LINK_ACCESS));
            OK(H5Pset_nlinks(lists[i], i + 1));
        }
        for (size_t i = 0, links; i < 200; i++) {
            OK(H5Pget_nlinks(lists[i], &links));
            CHECK(links == i + 1);
            OK(H5Pclose(lists[i]));
        }
    }
    return NULL;
}

int main(void) {
    unsigned major, minor, release_number;
    OK(H5get_libversion(&major, &minor, &release_number));
    CHECK(major == H5_VERS_MAJOR && minor == H5_VERS_MINOR);
    CHECK(H5Iget_type(H5T_NATIVE_INT) == H5I_DATATYPE && H5Iis_valid(H5T_NATIVE_INT) == 0);
    CHECK(H5Iis_valid(H5P_FILE_ACCESS) == 0 && H5Iis_valid(H5P_FILE_ACCESS_DEFAULT) == 0);
    CHECK(H5Iget_type(0) == H5I_BADID && H5Iget_type(-1) == H5I_BADID && H5Iis_valid(-1) == 0);

    hid_t list = H5Pcreate(H5P_FILE_ACCESS);
    CHECK(H5Iget_type(list) == H5I_GENPROP_LST && H5Iinc_ref(list) == 2 && H5Idec_ref(list) == 1);
    FAILS(H5Eclose_stack(list));
    CHECK(H5Iget_ref(list) == 1 && H5Idec_ref(list) == 0 && H5Iis_valid(list) == 0);
    hid_t next = H5Pcreate(H5P_FILE_ACCESS);
    CHECK(next != list);
    FAILS(H5Pclose(list));
    FAILS(H5Iinc_ref(list));

#if H5_VERS_MAJOR > 1
    H5I_type_t kind = H5Iregister_type2(0, release);
#else
    H5I_type_t kind = H5Iregister_type(64, 0, release);
#endif
    int objects[3], total = 0;
    hid_t ids[3];
    hsize_t members;
    for (int i = 0; i < 3; i++)
        OK(ids[i] = H5Iregister(kind, &objects[i]));
    CHECK(H5Iget_type(ids[0]) == kind && H5Iobject_verify(ids[1], kind) == &objects[1]);
    /* HDF5 gives up after the first object. */
    CHECK(H5Isearch(kind, is, &objects[ON_ESKER ? 2 : 0]) == &objects[ON_ESKER ? 2 : 0]);
    CHECK(H5Iiterate(kind, count, &total) == 0 && total == 3);
    CHECK(H5Iremove_verify(ids[0], kind) == &objects[0] && freed == 0);
    CHECK(H5Iinc_ref(ids[1]) == 2 && H5Iclear_type(kind, 0) == 0 && freed == 1);
    CHECK(H5Inmembers(kind, &members) == 0 && members == 1);
    FAILS(H5Inmembers(H5I_FILE, &members));
    CHECK(H5Idec_type_ref(kind) == 0 && freed == 2 && H5Itype_exists(kind) == 0);

    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        CHECK(pthread_create(&threads[i], NULL, churn, NULL) == 0);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);

    size_t running;
    bool failed;
    hid_t events = H5EScreate();
    CHECK(H5ESwait(events, H5ES_WAIT_FOREVER, &running, &failed) == 0 && running == 0 && !failed);
    OK(H5ESclose(events));

    OK(H5atclose(at_close, NULL));
    CHECK(H5close() == 0 && closed == 1 && H5Iis_valid(next) == 0);
    OK(H5Pclose(H5Pcreate(H5P_DATASET_XFER)));
    return 0;
}
