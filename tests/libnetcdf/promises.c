/* What Esker promises beyond netCDF-C. The argument names the promise, and a broken one ends the program. */

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

int nc_open_par_fortran(const char *path, int mode, int communicator, int info, int *ncid);

enum { VARIABLES = 4, RECORDS = 6 };

static int create(const char *path, int mode) {
    int ncid;
    OK(nc_create(path, mode, &ncid));
    OK(nc_def_dim(ncid, "t", NC_UNLIMITED, NULL));
    for (int varid = 0; varid < VARIABLES; varid++)
        OK(nc_def_var(ncid, (char[]){'a' + varid, 0}, NC_INT, 1, INTS(0), NULL));
    OK(nc_enddef(ncid));
    return ncid;
}

static void put(int ncid, int varid, size_t step) {
    OK(nc_put_var1_double(ncid, varid, &step, &(double){100 * varid + step}));
}

static void put_step(int ncid, size_t step) {
    for (int varid = 0; varid < VARIABLES; varid++)
        put(ncid, varid, step);
}

static void check_records(int ncid, size_t records) {
    size_t len;
    int value;
    OK(nc_inq_dimlen(ncid, 0, &len));
    IS(len, records);
    for (int varid = 0; varid < VARIABLES; varid++)
        for (size_t step = 0; step < records; step++) {
            OK(nc_get_var1_int(ncid, varid, &step, &value));
            IS(value, 100 * varid + step);
        }
}

static void check_file(const char *path, size_t records) {
    int ncid;
    OK(nc_open(path, NC_NOWRITE, &ncid));
    check_records(ncid, records);
    OK(nc_close(ncid));
}

static int mode, shared;

/* Each thread writes a file of its own, and one variable of a file that all share. */
static void *work(void *argument) {
    int number = (int)(size_t)argument, value;
    char path[] = {'0' + number, 0};
    int own = create(path, mode);
    for (size_t step = 0; step < RECORDS; step++) {
        put_step(own, step);
        put(shared, number, step);
        OK(nc_sync(step % 2 ? own : shared));
        OK(nc_get_var1_int(shared, number, &step, &value));
        IS(value, 100 * number + step);
    }
    OK(nc_close(own));
    check_file(path, RECORDS);
    return NULL;
}

static void threads(void) {
    pthread_t all[VARIABLES];
    shared = create("shared.nc", mode);
    for (size_t number = 0; number < VARIABLES; number++)
        OK(pthread_create(all + number, NULL, work, (void *)number));
    for (int number = 0; number < VARIABLES; number++)
        OK(pthread_join(all[number], NULL));
    OK(nc_close(shared));
    check_file("shared.nc", RECORDS);
}

static atomic_int stopped;

static void *keep_reading(void *unused) {
    while (!stopped) {
        OK(nc_sync(shared));
        check_records(shared, 1);
    }
    return unused;
}

/* A child reads through an id that other threads were using when it was forked. */
static void forks(void) {
    pthread_t all[2];
    int status;
    shared = create("forked.nc", mode);
    put_step(shared, 0);
    OK(nc_close(shared));
    OK(nc_open("forked.nc", NC_NOWRITE, &shared));
    stopped = 0;
    for (int number = 0; number < COUNT(all); number++)
        OK(pthread_create(all + number, NULL, keep_reading, NULL));
    for (int round = 0; round < 30; round++) {
        pid_t child = fork();
        if (child == 0) {
            alarm(20);
            check_records(shared, 1);
            _exit(0);
        }
        IS(waitpid(child, &status, 0), child);
        IS(status, 0);
    }
    stopped = 1;
    for (int number = 0; number < COUNT(all); number++)
        OK(pthread_join(all[number], NULL));
    OK(nc_close(shared));
}

/* A child writes two steps and commits, writes a third, and then ends without closing. */
static void abandon(int killed) {
    pid_t child = fork();
    if (child == 0) {
        int ncid = create("left.nc", mode);
        put_step(ncid, 0), put_step(ncid, 1);
        OK(nc_sync(ncid));
        put(ncid, 0, 2);
        if (mode == NC_NETCDF4)
            OK(nc_put_att_text(ncid, NC_GLOBAL, "note", 1, "x"));
        put_step(ncid, 2);
        if (killed)
            raise(SIGKILL);
        exit(0);
    }
    IS(waitpid(child, NULL, 0), child);
    check_file("left.nc", killed ? 2 : 3);
}

static void commits(void) {
    abandon(1);
    abandon(0);

    int writer = create("live.nc", mode), reader;
    put_step(writer, 0);
    OK(nc_sync(writer));
    OK(nc_open("live.nc", NC_NOWRITE, &reader));
    put_step(writer, 1);
    OK(nc_sync(reader));
    check_records(reader, 1);
    /* A forked child that exits leaves its parent's transaction alone. */
    pid_t child = fork();
    if (child == 0)
        exit(0);
    IS(waitpid(child, NULL, 0), child);
    OK(nc_sync(reader));
    check_records(reader, 1);
    /* A new reader starts with all that its process has written. */
    check_file("live.nc", 2);
    put_step(writer, 2);
    IS(nc_create("live.nc", mode, &shared) != NC_NOERR, 1);
    OK(nc_close(writer));
    OK(nc_sync(reader));
    check_records(reader, 3);
    OK(nc_close(reader));
}

/* A reader that has listed a variable's attributes sees the new ones once it syncs. */
static void following_attributes(void) {
    int writer = create("notes.nc", mode), reader, count, value;
    char name[NC_MAX_NAME + 1];
    size_t len;
    for (int turn = 0; turn < 3; turn++) {
        OK(nc_redef(writer));
        OK(nc_put_att_int(writer, 0, "turn", NC_INT, 1, &turn));
        OK(nc_put_att_text(writer, 1, "turn", 2 + turn, "other"));
        OK(nc_enddef(writer));
        OK(nc_sync(writer));
        OK(turn ? nc_sync(reader) : nc_open("notes.nc", NC_NOWRITE, &reader));
        OK(nc_get_att_int(reader, 0, "turn", &value));
        IS(value, turn);
        OK(nc_inq_varnatts(reader, 0, &count));
        OK(nc_inq_attname(reader, 0, count - 1, name));
        IS(strcmp(name, "turn"), 0);
        IS(nc_inq_attname(reader, 0, count, name), NC_ENOTATT);
        double converted;
        OK(nc_get_att_double(reader, 0, "turn", &converted));
        IS((int)converted, turn);
        OK(nc_inq_attlen(reader, 1, "turn", &len));
        IS(len, 2 + turn);
    }
    OK(nc_close(writer));
    OK(nc_close(reader));
}

/* netCDF-C allows these in one process, and programs that forget to close a file rely on it. */
static void forgetting(void) {
    int first = create("twice.nc", mode), second, reader;
    put_step(first, 0);
    OK(nc_open("./twice.nc", NC_WRITE, &second));
    put_step(second, 1);
    OK(nc_close(second));
    check_file("twice.nc", 2);
    put_step(first, 2);
    OK(nc_close(first));
    OK(nc_open("twice.nc", NC_NOWRITE, &reader));
    IS(nc_create("twice.nc", mode, &first), mode == NC_NETCDF4 ? EACCES : NC_NOERR);
    check_records(reader, 3);
    OK(nc_close(reader));
    if (mode != NC_NETCDF4)
        OK(nc_close(first));
}

static void refusals(void) {
    const char *urls[] = {"dap4://127.0.0.1/a", "file:///a#mode=nczarr,file", "http://127.0.0.1:1/a#mode=zarr"};
    int ncid, value = 0;
    for (int at = 0; at < COUNT(urls); at++) {
        IS(nc_open(urls[at], NC_NOWRITE, &ncid), NC_ENOTBUILT);
        IS(nc_create(urls[at], mode, &ncid), NC_ENOTBUILT);
    }
    IS(nc_open_par_fortran("a.nc", 0, 0, 0, &ncid), NC_ENOPAR);
    OK(ncaux_writefile("old.hdf", 12, "\016\003\023\001 HDF4..."));
    IS(nc_open("old.hdf", NC_NOWRITE, &ncid), NC_ENOTBUILT);

    ncid = create("refusals.nc", mode);
    put_step(ncid, 0);
    IS(nc_get_vara_int(ncid, 0, SIZES(0), SIZES(-1), &value), NC_EEDGE);
    IS(nc_put_vara_double(ncid, 0, SIZES(0), SIZES(-1), &(double){0}), NC_EEDGE);
    IS(nc_put_var1_int(ncid, 0, SIZES(-1), &value), NC_EINVALCOORDS);
    IS(nc_get_var_int(ncid, 0, NULL), NC_EINVAL);
    IS(nc_put_var_int(ncid, 0, NULL), NC_EINVAL);
    IS(nc_inq_varid(ncid, NULL, &value), NC_EINVAL);
    IS(nc_inq_varid(-1, "a", &value), NC_EBADID);
    IS(nc_inq_type(ncid, NC_MIN_INT, NULL, NULL), NC_EBADTYPE);
    OK(nc_close(ncid));
    check_file("refusals.nc", 1);
}

/* nc_abort removes the file that was being created, and not one that has its name in a later working folder. */
static void aborting(void) {
    int ncid;
    OK(nc_create("aborted.nc", mode, &ncid));
    mkdir("other", 0777);
    OK(chdir("other"));
    OK(nc_close(create("aborted.nc", mode)));
    OK(nc_abort(ncid));
    check_file("aborted.nc", 0);
    OK(chdir(".."));
    IS(access("aborted.nc", F_OK), -1);
}

/* nc_abort drops an id's own definitions, and never what was done through another. */
static void aborting_one_of_two(void) {
    int first = create("shared.nc", mode), second, count;
    OK(nc_open("shared.nc", NC_WRITE, &second));
    put_step(first, 0);
    OK(nc_redef(second));
    OK(nc_def_dim(second, "dropped", 1, NULL));
    OK(nc_abort(second));
    OK(nc_inq_ndims(first, &count));
    IS(count, 1);
    OK(nc_open("shared.nc", NC_WRITE, &second));
    OK(nc_redef(second));
    put_step(first, 1);
    OK(nc_abort(second));
    OK(nc_close(first));
    check_file("shared.nc", 2);

    OK(nc_create("young.nc", mode, &first));
    OK(nc_open("young.nc", NC_WRITE, &second));
    OK(nc_abort(first));
    OK(nc_close(second));
    OK(access("young.nc", F_OK));
}

/* The test looks at where the chunks lie. */
static void aligning(void) {
    IS(nc_set_alignment(0, -1), NC_EINVAL);
    OK(nc_set_alignment(100, 1000));
    int ncid = create("aligned.nc", mode);
    put(ncid, 0, 0), put(ncid, 1, 0);
    OK(nc_close(ncid));
    OK(nc_open("aligned.nc", NC_WRITE, &ncid));
    put(ncid, 2, 0), put(ncid, 3, 0);
    OK(nc_close(ncid));
    check_file("aligned.nc", 1);
}

int main(int argc, char **argv) {
    IS(argc, 2);
    for (mode = 0; mode <= NC_NETCDF4; mode += NC_NETCDF4)
        if (!strcmp(argv[1], "threads"))
            threads();
        else if (!strcmp(argv[1], "forks"))
            forks();
        else if (!strcmp(argv[1], "commits"))
            commits(), following_attributes();
        else if (!strcmp(argv[1], "alignment"))
            aligning();
        else
            refusals(), forgetting(), aborting(), aborting_one_of_two();
    return 0;
}
