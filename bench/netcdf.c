/* One program for both netCDF libraries. It prints the seconds that a job takes.
 *
 *   netcdf make FILE VARIABLES                 a header like a reanalysis product's
 *   netcdf open FILE                           the median nc_open and nc_close
 *   netcdf value FILE NAME                     the same, with an id, an attribute and a value between
 *   netcdf header FILE                         the same, with every variable and attribute between
 *   netcdf output FILE ROWS COLUMNS STEPS      a model's output: 50 deflated variables, synced each step
 *   netcdf singly FILE VALUES                  a classic file, written and read one value in each call
 */

#include <math.h>
#include <netcdf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define FIELDS 50

static void ok(int status) {
    if (status != NC_NOERR) {
        fprintf(stderr, "%s\n", nc_strerror(status));
        exit(1);
    }
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static void put_note(int ncid, int varid, const char *stem, int number) {
    char name[32], text[64];
    snprintf(name, sizeof name, "%s_%d", stem, number);
    ok(nc_put_att_text(ncid, varid, name, snprintf(text, sizeof text, "text %d of %d", number, varid), text));
}

/* Three coordinates, with ids 0 to 2, and then the fields. */
static int create(const char *path, int fields, size_t rows, size_t columns) {
    const char *axes[] = {"time", "lat", "lon"};
    size_t lens[] = {NC_UNLIMITED, rows, columns};
    int ncid, dimids[3], varid;
    float fill = 1e15f;
    ok(nc_create(path, NC_NETCDF4, &ncid));
    for (int n = 0; n < 30; n++)
        put_note(ncid, NC_GLOBAL, "history", n);
    for (int n = 0; n < 3; n++) {
        ok(nc_def_dim(ncid, axes[n], lens[n], &dimids[n]));
        ok(nc_def_var(ncid, axes[n], NC_DOUBLE, 1, &dimids[n], &varid));
    }
    for (int field = 0; field < fields; field++) {
        char name[32];
        snprintf(name, sizeof name, "v%d", field);
        ok(nc_def_var(ncid, name, NC_FLOAT, 3, dimids, &varid));
        ok(nc_def_var_deflate(ncid, varid, 1, 1, 4));
        ok(nc_def_var_fill(ncid, varid, 0, &fill));
        ok(nc_put_att_text(ncid, varid, "units", 1, "K"));
        for (int n = 0; n < 11; n++)
            put_note(ncid, varid, "note", n);
    }
    ok(nc_enddef(ncid));
    return ncid;
}

static void make(const char *path, int fields) {
    float values[19 * 36];
    for (int n = 0; n < 19 * 36; n++)
        values[n] = 7;
    int ncid = create(path, fields, 19, 36);
    ok(nc_put_vara_float(ncid, 3 + fields / 2, (size_t[]){0, 0, 0}, (size_t[]){1, 19, 36}, values));
    ok(nc_close(ncid));
}

static void nothing(int ncid, const char *name) {
    (void)ncid, (void)name;
}

static void one_value(int ncid, const char *name) {
    int varid;
    char units;
    float value;
    ok(nc_inq_varid(ncid, name, &varid));
    ok(nc_get_att_text(ncid, varid, "units", &units));
    ok(nc_get_var1_float(ncid, varid, (size_t[]){0, 3, 4}, &value));
    ok(units == 'K' && value == 7 ? NC_NOERR : NC_EINTERNAL);
}

static void whole_header(int ncid, const char *unused) {
    (void)unused;
    int count, natts, dimids[NC_MAX_VAR_DIMS];
    char name[NC_MAX_NAME + 1], value[64];
    ok(nc_inq_nvars(ncid, &count));
    for (int varid = 0; varid < count; varid++) {
        ok(nc_inq_var(ncid, varid, name, NULL, NULL, dimids, &natts));
        for (int attnum = 0; attnum < natts; attnum++) {
            ok(nc_inq_attname(ncid, varid, attnum, name));
            ok(nc_get_att(ncid, varid, name, value));
        }
    }
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(const char *path, void (*use)(int, const char *), const char *name) {
    static double times[20001];
    int count = 0;
    for (double end = now() + 0.5; count < 5 || (count < 20001 && now() < end); count++) {
        double start = now();
        int ncid;
        ok(nc_open(path, NC_NOWRITE, &ncid));
        use(ncid, name);
        ok(nc_close(ncid));
        times[count] = now() - start;
    }
    qsort(times, count, sizeof *times, compare);
    return times[count / 2];
}

/* The fields are smooth waves with a little noise. Each record is cut from another place in one long field. */
static double output(const char *path, size_t rows, size_t columns, size_t steps) {
    size_t len = rows * columns + FIELDS * 7 + steps;
    float *values = malloc(len * sizeof *values);
    ok(values ? NC_NOERR : NC_ENOMEM);
    for (size_t n = 0; n < len; n++)
        values[n] = 280 + 20 * sin(n * 6.28 / columns) * cos(n * 3.14 / len) + rand() * 0.1 / RAND_MAX;

    int ncid = create(path, FIELDS, rows, columns);
    double start = now();
    for (size_t step = 0; step < steps; step++) {
        ok(nc_put_var1_double(ncid, 0, &step, &(double){step}));
        for (int field = 0; field < FIELDS; field++) {
            size_t corner[] = {step, 0, 0}, shape[] = {1, rows, columns};
            ok(nc_put_vara_float(ncid, 3 + field, corner, shape, values + field * 7 + step));
        }
        ok(nc_sync(ncid));
    }
    ok(nc_close(ncid));
    free(values);
    return now() - start;
}

static double singly(const char *path, size_t len) {
    int ncid, dimid, varid, value;
    double start = now();
    ok(nc_create(path, NC_64BIT_OFFSET, &ncid));
    ok(nc_def_dim(ncid, "n", len, &dimid));
    ok(nc_def_var(ncid, "v", NC_INT, 1, &dimid, &varid));
    ok(nc_enddef(ncid));
    for (size_t n = 0; n < len; n++)
        ok(nc_put_var1_int(ncid, varid, &n, &(int){n}));
    ok(nc_close(ncid));
    ok(nc_open(path, NC_NOWRITE, &ncid));
    for (size_t n = 0; n < len; n++) {
        ok(nc_get_var1_int(ncid, varid, &n, &value));
        ok(value == (int)n ? NC_NOERR : NC_ERANGE);
    }
    ok(nc_close(ncid));
    return now() - start;
}

int main(int argc, char **argv) {
    const char *job = argc > 2 ? argv[1] : "";
    if (!strcmp(job, "make") && argc == 4)
        make(argv[2], atoi(argv[3]));
    else if (!strcmp(job, "open"))
        printf("%g\n", median(argv[2], nothing, NULL));
    else if (!strcmp(job, "value") && argc == 4)
        printf("%g\n", median(argv[2], one_value, argv[3]));
    else if (!strcmp(job, "header"))
        printf("%g\n", median(argv[2], whole_header, NULL));
    else if (!strcmp(job, "output") && argc == 6)
        printf("%g\n", output(argv[2], atoi(argv[3]), atoi(argv[4]), atoi(argv[5])));
    else if (!strcmp(job, "singly") && argc == 4)
        printf("%g\n", singly(argv[2], atoi(argv[3])));
    else
        ok(NC_EINVAL);
    return 0;
}
