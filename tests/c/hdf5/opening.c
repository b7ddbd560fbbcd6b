/* Files: flags, sharing, close degrees, commits, images, drivers and mounts. */

#include <fcntl.h>
#include <hdf5_hl.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

#define D H5P_DEFAULT

static void add(hid_t place, const char *name) { OK(H5Gclose(H5Gcreate2(place, name, D, D, D))); }

static int has(const char *path, const char *name) {
    hid_t file = H5Fopen(path, H5F_ACC_RDONLY, D);
    OK(file);
    int found = H5Lexists(file, name, D);
    OK(H5Fclose(file));
    return found;
}

static void sharing(void) {
    hid_t first = H5Fcreate("a.h5", H5F_ACC_EXCL, D, D);
    FAILS(H5Fcreate("a.h5", H5F_ACC_EXCL, D, D));
    FAILS(H5Fcreate("a.h5", H5F_ACC_TRUNC, D, D));
    FAILS(H5Fopen("a.h5", H5F_ACC_TRUNC, D));
    FAILS(H5Fopen("missing.h5", H5F_ACC_RDWR, D));
    CHECK(access("missing.h5", F_OK) < 0);
    hid_t second = H5Fopen("./a.h5", H5F_ACC_RDONLY, D), third = H5Freopen(first);
    hid_t group = H5Gcreate2(first, "g", D, D, D), listed[8];
    CHECK(H5Lexists(second, "g", D) == 1);
    unsigned long numbers[2];
    OK(H5Fget_fileno(first, numbers) | H5Fget_fileno(second, numbers + 1));
    CHECK(numbers[0] == numbers[1]);
    CHECK(H5Fget_obj_count(second, H5F_OBJ_ALL) == 4);
    CHECK(H5Fget_obj_ids(first, H5F_OBJ_ALL | H5F_OBJ_LOCAL, 8, listed) == 2);
    CHECK(listed[0] == first && listed[1] == group);
    CHECK(H5Iget_file_id(group) == first && H5Idec_ref(first) == 1);
    OK(H5Fclose(first) | H5Fclose(second) | H5Fclose(third));
    add(group, "late");
    FAILS(H5Fcreate("a.h5", H5F_ACC_TRUNC, D, D));
    OK(H5Fclose(H5Iget_file_id(group)) | H5Gclose(group));
    CHECK(has("a.h5", "g/late") == 1);

    first = H5Fopen("a.h5", H5F_ACC_RDONLY, D);
    FAILS(H5Fopen("a.h5", H5F_ACC_RDWR, D));
    FAILS(H5Gcreate2(first, "h", D, D, D));
    OK(H5Fflush(first, H5F_SCOPE_GLOBAL) | H5Fclose(first));
    CHECK(H5Fis_accessible("a.h5", D) == 1);
    OK(H5Fdelete("a.h5", D));
    FAILS(H5Fis_accessible("a.h5", D));
}

static void paging(void) {
    hid_t creation = H5Pcreate(H5P_FILE_CREATE), access = H5Pcreate(H5P_FILE_ACCESS);
    OK(H5Pset_page_buffer_size(access, 20000, 0, 0));
    FAILS(H5Fcreate("p.h5", H5F_ACC_TRUNC, creation, access));
    OK(H5Pset_file_space_strategy(creation, H5F_FSPACE_STRATEGY_PAGE, true, 7));
    OK(H5Pset_file_space_page_size(creation, 32768));
    FAILS(H5Fcreate("p.h5", H5F_ACC_TRUNC, creation, access));
    OK(H5Pset_file_space_page_size(creation, 8192));
    hid_t file = H5Fcreate("p.h5", H5F_ACC_TRUNC, creation, access);
    add(file, "g");
    OK(H5Fclose(file) | H5Pclose(creation));

    file = H5Fopen("p.h5", H5F_ACC_RDONLY, access);
    OK(H5Pclose(access));
    creation = H5Fget_create_plist(file), access = H5Fget_access_plist(file);
    H5F_fspace_strategy_t strategy;
    hbool_t persists;
    hsize_t threshold, page, size;
    size_t buffer;
    OK(H5Pget_file_space_strategy(creation, &strategy, &persists, &threshold));
    OK(H5Pget_file_space_page_size(creation, &page) | H5Fget_filesize(file, &size));
    OK(H5Pget_page_buffer_size(access, &buffer, NULL, NULL));
    CHECK(strategy == H5F_FSPACE_STRATEGY_PAGE && persists && threshold == 7);
    CHECK(page == 8192 && size % page == 0 && buffer == 2 * page);
    OK(H5Fclose(file) | H5Pclose(creation) | H5Pclose(access));
}

static void degrees(void) {
    hid_t list = H5Pcreate(H5P_FILE_ACCESS);
    OK(H5Pset_fclose_degree(list, H5F_CLOSE_SEMI));
    hid_t file = H5Fcreate("d.h5", H5F_ACC_TRUNC, D, list), group = H5Gcreate2(file, "g", D, D, D);
    FAILS(H5Fopen("d.h5", H5F_ACC_RDWR, D));
    FAILS(H5Fclose(file));
    OK(H5Gclose(group));
    OK(H5Fclose(file));
    OK(H5Pset_fclose_degree(list, H5F_CLOSE_STRONG));
    file = H5Fopen("d.h5", H5F_ACC_RDWR, list), group = H5Gopen2(file, "g", D);
    OK(H5Fclose(file));
    CHECK(!H5Iis_valid(group));
    OK(H5Fclose(H5Fcreate("d.h5", H5F_ACC_TRUNC, D, D)) | H5Pclose(list));
}

static void join(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void endings(void) {
    pid_t child = fork();
    if (child == 0) {
        H5Gcreate2(H5Fcreate("unclosed.h5", H5F_ACC_TRUNC, D, D), "g", D, D, D);
        exit(0);
    }
    join(child);
    CHECK(has("unclosed.h5", "g") == 1);
    if (!ON_ESKER) return;

    if ((child = fork()) == 0) {
        hid_t file = H5Fcreate("died.h5", H5F_ACC_TRUNC, D, D);
        add(file, "flushed");
        OK(H5Fflush(file, H5F_SCOPE_LOCAL));
        add(file, "lost");
        _exit(0);
    }
    join(child);
    CHECK(has("died.h5", "flushed") == 1 && has("died.h5", "lost") == 0);

    hid_t file = H5Fcreate("inherited.h5", H5F_ACC_TRUNC, D, D);
    add(file, "before");
    if ((child = fork()) == 0) exit(0);
    join(child);
    add(file, "after");
    OK(H5Fclose(file));
    CHECK(has("inherited.h5", "before") == 1 && has("inherited.h5", "after") == 1);
}

static void creation(void) {
    hid_t list = H5Pcreate(H5P_FILE_CREATE);
    OK(H5Pset_userblock(list, 1024) | H5Pset_link_creation_order(list, H5P_CRT_ORDER_TRACKED));
    OK(H5Fclose(H5Fcreate("u.h5", H5F_ACC_TRUNC, list, D)) | H5Pclose(list));
    hid_t file = H5Fopen("u.h5", H5F_ACC_RDONLY, D), root = H5Gopen2(file, "/", D);
    hsize_t block;
    unsigned order;
    OK(H5Pget_userblock(list = H5Fget_create_plist(file), &block));
    OK(H5Pclose(list));
    OK(H5Pget_link_creation_order(list = H5Gget_create_plist(root), &order));
    CHECK(block == 1024 && order == H5P_CRT_ORDER_TRACKED);
    OK(H5Pclose(list) | H5Gclose(root) | H5Fclose(file));
}

static void images(void) {
    hid_t list = H5Pcreate(H5P_FILE_ACCESS);
    OK(H5Pset_fapl_core(list, 4096, 0));
    hid_t file = H5Fcreate("memory.h5", H5F_ACC_TRUNC, D, list);
    add(file, "g");
    OK(H5Fflush(file, H5F_SCOPE_LOCAL));
    ssize_t size = H5Fget_file_image(file, NULL, 0);
    char *image = malloc(size);
    CHECK(H5Fget_file_image(file, image, size) == size);
    OK(H5Fclose(file));
    CHECK(access("memory.h5", F_OK) < 0);
    unsigned ways[] = {0, H5LT_FILE_IMAGE_OPEN_RW, H5LT_FILE_IMAGE_DONT_COPY | H5LT_FILE_IMAGE_DONT_RELEASE,
                       H5LT_FILE_IMAGE_DONT_COPY};
    for (int way = 0; way < 4; way++) {
        file = H5LTopen_file_image(image, size, ways[way]);
        CHECK(H5Lexists(file, "g", D) == 1 && H5Lexists(file, "h", D) == 0);
        if (way == 1) add(file, "h");
        OK(H5Fclose(file));
    }
    for (int is_backed = 0; is_backed < 2; is_backed++) {
        OK(H5Pset_fapl_core(list, 4096, is_backed));
        add(file = H5Fopen("u.h5", H5F_ACC_RDWR, list), "g");
        OK(H5Fclose(file));
        CHECK(has("u.h5", "g") == is_backed);
    }
    OK(H5Pclose(list));
}

typedef struct {
    H5FD_t base;
    int descriptor;
    haddr_t end;
} own_t;

static int open_files;

static H5FD_t *own_open(const char *name, unsigned flags, hid_t list, haddr_t most) {
    CHECK(*(const int *)H5Pget_driver_info(list) == 42);
    int descriptor = open(name, O_RDWR | (flags & H5F_ACC_CREAT ? O_CREAT : 0), 0666);
    if (descriptor < 0) return NULL;
    own_t *file = calloc(1, sizeof *file);
    file->descriptor = descriptor, open_files++;
    return &file->base;
}

#define OWN ((own_t *)file)
static herr_t own_close(H5FD_t *file) { return close(OWN->descriptor), free(file), open_files--, 0; }
static haddr_t own_get_end(const H5FD_t *file, H5FD_mem_t kind) { return OWN->end; }
static herr_t own_set_end(H5FD_t *file, H5FD_mem_t kind, haddr_t end) { return OWN->end = end, 0; }
static haddr_t own_size(const H5FD_t *file, H5FD_mem_t kind) { return lseek(OWN->descriptor, 0, SEEK_END); }
static herr_t own_cut(H5FD_t *file, hid_t list, bool is_closing) { return ftruncate(OWN->descriptor, OWN->end); }

static herr_t own_read(H5FD_t *file, H5FD_mem_t kind, hid_t list, haddr_t at, size_t len, void *bytes) {
    return at + len > OWN->end || pread(OWN->descriptor, memset(bytes, 0, len), len, at) < 0 ? -1 : 0;
}

static herr_t own_write(H5FD_t *file, H5FD_mem_t kind, hid_t list, haddr_t at, size_t len, const void *bytes) {
    return at + len > OWN->end || pwrite(OWN->descriptor, bytes, len, at) < 0 ? -1 : 0;
}

static void own_driver(void) {
    H5FD_class_t table = {.version = H5FD_CLASS_VERSION, .value = 600, .name = "own", .maxaddr = 1ull << 62,
                          .fc_degree = H5F_CLOSE_WEAK, .fapl_size = sizeof(int), .open = own_open,
                          .close = own_close, .get_eoa = own_get_end, .set_eoa = own_set_end, .get_eof = own_size,
                          .read = own_read, .write = own_write, .truncate = own_cut};
    hid_t driver = H5FDregister(&table), list = H5Pcreate(H5P_FILE_ACCESS);
    OK(H5Pset_driver(list, driver, &(int){42}));
    CHECK(H5Pget_driver(list) == driver && H5FDis_driver_registered_by_name("own") == 1);
    FAILS(H5Fopen("own.h5", H5F_ACC_RDONLY, list));
    hid_t file = H5Fcreate("own.h5", H5F_ACC_TRUNC, D, list);
    add(file, "g");
    OK(H5Fclose(file));
    add(file = H5Fopen("own.h5", H5F_ACC_RDWR, list), "g/h");
    OK(H5Fclose(file) | H5Pclose(list));
    CHECK(open_files == 0 && has("own.h5", "g/h") == 1);
    OK(H5FDunregister(driver));
}

static void mounts(void) {
    hid_t parent = H5Fcreate("parent.h5", H5F_ACC_TRUNC, D, D), child = H5Fcreate("child.h5", H5F_ACC_TRUNC, D, D);
    add(parent, "point"), add(child, "inner");
    OK(H5Fmount(parent, "point", child, D));
    FAILS(H5Fmount(child, "inner", parent, D));
    hid_t inner = H5Gopen2(parent, "point/inner", D);
    char name[32];
    CHECK(H5Iget_name(inner, name, sizeof name) > 0 && !strcmp(name, "/point/inner"));
    add(inner, "/point/new");
    OK(H5Funmount(parent, "point"));
    CHECK(H5Lexists(parent, "point/new", D) == 0 && H5Lexists(child, "new", D) == 1);
    OK(H5Gclose(inner) | H5Fclose(child) | H5Fclose(parent));
}

static void *add_many(void *prefix) {
    for (int number = 0; number < 20; number++) {
        char name[16];
        sprintf(name, "%s%d", (char *)prefix, number);
        hid_t file = H5Fopen("threads.h5", H5F_ACC_RDWR, D);
        add(file, name);
        OK(H5Lget_name_by_idx(file, ".", H5_INDEX_NAME, H5_ITER_DEC, number, NULL, 0, D));
        OK(H5Fclose(file));
    }
    return NULL;
}

static void threads(void) {
    pthread_t all[3];
    OK(H5Fclose(H5Fcreate("threads.h5", H5F_ACC_TRUNC, D, D)));
    for (int number = 0; number < 3; number++) pthread_create(all + number, NULL, add_many, "abc" + number);
    for (int number = 0; number < 3; number++) pthread_join(all[number], NULL);
    H5G_info_t info;
    hid_t file = H5Fopen("threads.h5", H5F_ACC_RDONLY, D);
    CHECK(H5Gget_info(file, &info) == 0 && info.nlinks == 60);
    OK(H5Fclose(file));
}

int main(void) {
    sharing(), degrees(), endings(), creation(), images(), own_driver(), mounts();
    if (ON_ESKER) threads();
    CHECK(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_ALL) == 0);
    return 0;
}
